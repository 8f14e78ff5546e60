// Package safetensors reads and writes the safetensors format: the length of a
// JSON header as 8 bytes, the header, and then the tensors end to end.
package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/lockstep/lockstep/tensor"
)

const (
	lengthSize  = 8
	metadataKey = "__metadata__"
	// alignment puts the first tensor on a cache line.
	alignment = 64
)

// entry is what the header says of one tensor.
type entry struct {
	Type    tensor.Type `json:"dtype"`
	Shape   []int       `json:"shape"`
	Offsets []int       `json:"data_offsets"`
}

// Append appends a file to dst. Its bytes do not depend on the order of the tensors.
func Append(dst []byte, tensors []tensor.Tensor, metadata map[string]string) []byte {
	// The format allows no padding, so only putting wide elements first aligns them all.
	tensors = slices.SortedFunc(slices.Values(tensors), func(a, b tensor.Tensor) int {
		return cmp.Or(b.Type.Size()-a.Type.Size(), cmp.Compare(a.Name, b.Name))
	})
	infos, size := make([]tensor.Info, len(tensors)), 0
	for i, t := range tensors {
		infos[i] = t.Info
		size += len(t.Bytes)
	}
	dst = slices.Grow(AppendHeader(dst, infos, metadata), size)
	for _, t := range tensors {
		dst = append(dst, t.Bytes...)
	}
	return dst
}

// AppendHeader appends the start of a file whose tensors the caller then writes in the given order.
func AppendHeader(dst []byte, infos []tensor.Info, metadata map[string]string) []byte {
	fields := make(map[string]any, len(infos)+1)
	if len(metadata) > 0 {
		fields[metadataKey] = metadata
	}
	offset := 0
	for _, info := range infos {
		end := offset + info.Len()*info.Type.Size()
		fields[info.Name] = entry{info.Type, append([]int{}, info.Shape...), []int{offset, end}}
		offset = end
	}
	header, _ := json.Marshal(fields) // strings and integers always encode; keys are sorted
	for (lengthSize+len(header))%alignment != 0 {
		header = append(header, ' ')
	}
	return append(binary.LittleEndian.AppendUint64(dst, uint64(len(header))), header...)
}
