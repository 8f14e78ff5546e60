// Package raw allocates aligned numbers and views them as bytes, without copying.
// Every processor that Lockstep supports is little-endian, as are its files and frames.
package raw

import "unsafe"

// Number is a type whose every bit pattern is a value.
type Number interface {
	~uint8 | ~uint16 | ~int16 | ~int32 | ~uint32 | ~int64 | ~uint64 | ~float32 | ~float64
}

// cacheLine is also the width of the widest SIMD load, which is slower across two lines.
const cacheLine = 64

// Make returns n zeros that start on a cache line.
func Make[N Number](n int) []N {
	size := n * int(unsafe.Sizeof(N(0)))
	buf := make([]byte, size+cacheLine)
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(buf))) % cacheLine)
	return As[N](buf[skip : skip+size])
}

// Reuse returns n numbers of undefined value: buffer's own if it has room, else from Make.
func Reuse[N Number](buffer []N, n int) []N {
	if cap(buffer) < n {
		return Make[N](n)
	}
	return buffer[:n]
}

// Bytes returns the memory of values.
func Bytes[N Number](values []N) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(N(0))))
}

// As returns the numbers stored in b, which must be aligned for N.
func As[N Number](b []byte) []N {
	if len(b) == 0 {
		return nil
	}
	return unsafe.Slice((*N)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(N(0))))
}
