package safetensors

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/lockstep/lockstep/tensor"
)

var sample = []tensor.Tensor{
	tensor.Of("a", []uint8{1, 2, 3}),
	tensor.Of("b", []float32{1, 2, 3, 4, 5, 6}, 2, 3),
	tensor.Of("c", []int64{7}, []int{}...),
	tensor.Of("d", []int32{}),
}

func withHeader(header string, body int) []byte {
	return append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), make([]byte, body)...)
}

func equal(a, b []tensor.Tensor) bool {
	return slices.EqualFunc(a, b, func(a, b tensor.Tensor) bool {
		return reflect.DeepEqual(a.Info, b.Info) && bytes.Equal(a.Bytes, b.Bytes)
	})
}

func TestRoundTripAtEveryAlignment(t *testing.T) {
	for skip := range 8 {
		file := Append(make([]byte, skip, 1024), sample, map[string]string{"k": "v"})[skip:]
		got, metadata, err := Parse(file)
		if err != nil || !equal(got, sample) || metadata["k"] != "v" {
			t.Fatalf("got %v, %v, %v", got, metadata, err)
		}
		if uintptr(unsafe.Pointer(&got[2].Bytes[0]))%8 != 0 {
			t.Errorf("misaligned after %d bytes", skip)
		}
		if clear(file); skip == 0 && tensor.Values[float32](got[1])[0] != 0 {
			t.Error("an aligned tensor was copied")
		}
	}
}

func TestTheOrderOfTensorsChangesNoByte(t *testing.T) {
	if !bytes.Equal(Append(nil, sample, nil), Append(nil, []tensor.Tensor{sample[3], sample[1], sample[0], sample[2]}, nil)) {
		t.Error("the files differ")
	}
}

func TestRefusals(t *testing.T) {
	one := func(fields string, body int) []byte { return withHeader(`{"a":{`+fields+`}}`, body) }
	for want, file := range map[string][]byte{
		"only 0 bytes":        nil,
		"not a safetensors":   []byte("PK\x03\x04 a zip archive"),
		"header alone":        withHeader(`{        }`, 0)[:12],
		"header is damaged":   withHeader(`{"a"`, 0),
		"needs a dtype":       one(``, 0),
		`type "F16"`:          one(`"dtype":"F16","shape":[1],"data_offsets":[0,2]`, 2),
		"has the shape [-1":   one(`"dtype":"U8","shape":[-1,-1],"data_offsets":[0,1]`, 1),
		"has the shape [4294": one(`"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]`, 0),
		"does not fill":       one(`"dtype":"F32","shape":[2],"data_offsets":[0,4]`, 4),
		"gap":                 one(`"dtype":"U8","shape":[1],"data_offsets":[1,2]`, 2),
		"last 3 bytes":        one(`"dtype":"F32","shape":[1],"data_offsets":[0,4]`, 1),
		"2 stray bytes":       one(`"dtype":"F32","shape":[1],"data_offsets":[0,4]`, 6),
	} {
		if _, _, err := Parse(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(Append(nil, sample, map[string]string{"k": "v"}))
	f.Fuzz(func(t *testing.T, file []byte) {
		tensors, metadata, err := Parse(file)
		if err != nil {
			return
		}
		if again, _, err := Parse(Append(nil, tensors, metadata)); err != nil || !equal(again, tensors) {
			t.Fatalf("%v comes back as %v, %v", tensors, again, err)
		}
	})
}
