package raw

import (
	"slices"
	"testing"
	"unsafe"
)

func TestMakeGivesAlignedZeros(t *testing.T) {
	for n := 1; n < 300; n++ {
		values := Make[float32](n)
		if len(values) != n || cap(values) != n || slices.Max(values) != 0 || slices.Min(values) != 0 {
			t.Fatalf("Make(%d) has length %d and capacity %d: %v", n, len(values), cap(values), values)
		}
		if address := uintptr(unsafe.Pointer(&values[0])); address%cacheLine != 0 {
			t.Fatalf("Make(%d) starts at %#x", n, address)
		}
	}
}

func TestViewsShareMemoryAndAreLittleEndian(t *testing.T) {
	values := []float32{1, -2}
	b := Bytes(values)
	if want := []byte{0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0}; !slices.Equal(b, want) {
		t.Fatalf("bytes are %x, want %x", b, want)
	}
	As[uint32](b)[1] = 0x40400000
	if values[1] != 3 {
		t.Errorf("a write through a view gave %v, want 3", values[1])
	}
	if got := As[float32](b[:7]); len(got) != 1 {
		t.Errorf("7 bytes hold %d numbers, want 1", len(got))
	}
}

func TestEmpty(t *testing.T) {
	if len(Make[int64](0))+len(Bytes[int64](nil))+len(As[int64](nil)) != 0 {
		t.Error("nothing became something")
	}
}
