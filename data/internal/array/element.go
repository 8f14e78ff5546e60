package array

import (
	"encoding/binary"
	"math"
	"strings"
)

type order = binary.ByteOrder

type element struct {
	size   int
	decode func(order, []byte) float64
}

// elements are named as NumPy names them.
var elements = map[string]element{
	"b1": {1, func(_ order, b []byte) float64 { return float64(min(b[0], 1)) }},
	"u1": {1, func(_ order, b []byte) float64 { return float64(b[0]) }},
	"i1": {1, func(_ order, b []byte) float64 { return float64(int8(b[0])) }},
	"u2": {2, func(o order, b []byte) float64 { return float64(o.Uint16(b)) }},
	"i2": {2, func(o order, b []byte) float64 { return float64(int16(o.Uint16(b))) }},
	"u4": {4, func(o order, b []byte) float64 { return float64(o.Uint32(b)) }},
	"i4": {4, func(o order, b []byte) float64 { return float64(int32(o.Uint32(b))) }},
	"u8": {8, func(o order, b []byte) float64 { return float64(o.Uint64(b)) }},
	"i8": {8, func(o order, b []byte) float64 { return float64(int64(o.Uint64(b))) }},
	"f2": {2, func(o order, b []byte) float64 { return fromHalf(o.Uint16(b)) }},
	"f4": {4, func(o order, b []byte) float64 { return float64(math.Float32frombits(o.Uint32(b))) }},
	"f8": {8, func(o order, b []byte) float64 { return math.Float64frombits(o.Uint64(b)) }},
}

func (f *File) setElement(name string, bigEndian bool) {
	f.element, f.Bytes, f.Whole = elements[name], name == "u1", !strings.HasPrefix(name, "f")
	if f.order = binary.LittleEndian; bigEndian {
		f.order = binary.BigEndian
	}
}

// fromHalf moves a float16's bits to their places in a float64, and corrects the exponent's bias by an exact product.
func fromHalf(bits uint16) float64 {
	wide := uint64(bits>>15)<<63 | uint64(bits&0x7fff)<<42
	if bits&0x7c00 == 0x7c00 { // infinite, or not a number
		wide |= 0x7ff << 52
	}
	return math.Float64frombits(wide) * 0x1p1008
}
