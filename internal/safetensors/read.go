package safetensors

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"unsafe"

	"github.com/lockstep/lockstep/tensor"
)

// maxHeader is the limit of the format's own library.
const maxHeader = 100_000_000

// ErrFormat means that a file does not even begin as safetensors.
var ErrFormat = errors.New("not a safetensors file")

// TypeError reports a tensor whose element type package tensor lacks.
type TypeError struct {
	Name string
	Type tensor.Type
}

func (e *TypeError) Error() string {
	return fmt.Sprintf("tensor %q has the unsupported type %.16q", e.Name, e.Type)
}

// Header returns the part of the file b that comes before its tensors.
func Header(b []byte) ([]byte, error) {
	if len(b) <= lengthSize {
		return nil, fmt.Errorf("%w: it has only %d bytes", ErrFormat, len(b))
	}
	length := binary.LittleEndian.Uint64(b)
	if b[lengthSize] != '{' || length > maxHeader {
		return nil, ErrFormat
	}
	if int(length) > len(b)-lengthSize {
		return nil, fmt.Errorf("the file is truncated: it has %d bytes, but its header alone takes %d", len(b), length)
	}
	return b[:lengthSize+length], nil
}

// Parse returns the tensors, in order of name, and the metadata of the file b.
// Tensors are views into b, except that one which b misaligns is copied.
func Parse(b []byte) ([]tensor.Tensor, map[string]string, error) {
	header, err := Header(b)
	if err != nil {
		return nil, nil, err
	}
	var fields map[string]json.RawMessage
	var metadata map[string]string
	err = json.Unmarshal(header[lengthSize:], &fields)
	if text, ok := fields[metadataKey]; ok && err == nil {
		err = json.Unmarshal(text, &metadata)
		delete(fields, metadataKey)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("the header is damaged: %w", err)
	}

	names := slices.Sorted(maps.Keys(fields))
	entries := make([]entry, len(names))
	for i, name := range names {
		if entries[i], err = parseEntry(name, fields[name]); err != nil {
			return nil, nil, err
		}
	}
	body := b[len(header):]
	if err := checkCover(entries, len(body)); err != nil {
		return nil, nil, err
	}
	tensors := make([]tensor.Tensor, len(names))
	for i, e := range entries {
		t := tensor.Tensor{
			Name: names[i], Type: e.Type, Shape: e.Shape,
			Bytes: body[e.Offsets[0]:e.Offsets[1]:e.Offsets[1]],
		}
		if uintptr(unsafe.Pointer(unsafe.SliceData(t.Bytes)))%uintptr(t.Type.Size()) != 0 {
			t = t.Clone()
		}
		tensors[i] = t
	}
	return tensors, metadata, nil
}

func parseEntry(name string, text []byte) (entry, error) {
	var e entry
	if err := json.Unmarshal(text, &e); err != nil || e.Type == "" || e.Shape == nil || len(e.Offsets) != 2 {
		return e, fmt.Errorf("the header is damaged: tensor %q needs a dtype, a shape and two offsets", name)
	}
	size := e.Type.Size()
	if size == 0 {
		return e, &TypeError{name, e.Type}
	}
	for _, d := range e.Shape {
		if d < 0 || d > 0 && size > math.MaxInt/d {
			return e, fmt.Errorf("the header is damaged: tensor %q has the shape %v", name, e.Shape)
		}
		size *= d
	}
	if e.Offsets[0] < 0 || e.Offsets[1] < 0 || e.Offsets[1]-e.Offsets[0] != size {
		return e, fmt.Errorf("the header is damaged: tensor %q of shape %v does not fill bytes %v", name, e.Shape, e.Offsets)
	}
	return e, nil
}

// checkCover checks that the tensors fill the body exactly, with no gap or overlap.
func checkCover(entries []entry, size int) error {
	end := 0
	for _, e := range slices.SortedFunc(slices.Values(entries), func(a, b entry) int {
		return cmp.Or(a.Offsets[0]-b.Offsets[0], a.Offsets[1]-b.Offsets[1])
	}) {
		if e.Offsets[0] != end {
			return fmt.Errorf("the header is damaged: tensors overlap or leave a gap at byte %d", end)
		}
		end = e.Offsets[1]
	}
	switch {
	case end > size:
		return fmt.Errorf("the file is truncated: its last %d bytes are missing", end-size)
	case end < size:
		return fmt.Errorf("the file is damaged: %d stray bytes follow its last tensor", size-end)
	}
	return nil
}
