package kernel

import (
	"math"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/raw"
)

func TestRoundBF16(t *testing.T) {
	for _, level := range Available() {
		restore := Use(level)
		for bits, want := range map[uint32]uint32{
			0x3f807fff: 0x3f800000, 0x3f808001: 0x3f810000, 0xbf808001: 0xbf810000,
			0x3f808000: 0x3f800000, 0x3f818000: 0x3f820000, 0x3fff8000: 0x40000000, // ties
			0x80000000: 0x80000000, 0x80000001: 0x80000000, 0x00018000: 0x00020000, // zeros and denormals
			0x7f7f7fff: 0x7f7f0000, 0x7f7fffff: 0x7f800000, 0x7f800000: 0x7f800000, 0xff800000: 0xff800000,
			0x7f800001: 0x7fc00000, 0x7fffffff: 0x7fc00000, 0xffffffff: 0x7fc00000, // NaNs
		} {
			x := []float32{math.Float32frombits(bits)}
			if RoundBF16(x); math.Float32bits(x[0]) != want {
				t.Errorf("%v: %#08x rounds to %#08x, want %#08x", level, bits, math.Float32bits(x[0]), want)
			}
		}
		restore()
	}
}

// Some pairs have the bits of a signalling NaN, which the other tests take for any NaN.
func TestPackingKeepsEveryBF16(t *testing.T) {
	const n = 1<<16 + 3
	upper, lower := make([]uint32, n), make([]uint32, n)
	for i := range uint32(n) {
		upper[i], lower[i] = i<<16, i*40503<<16
	}
	floats := func(bits []uint32) []float32 { return raw.As[float32](raw.Bytes(bits)) }
	for _, level := range Available() {
		restore := Use(level)
		pairs, gotUpper, gotLower := make([]float32, n), make([]uint32, n), make([]uint32, n)
		PackBF16(pairs, floats(upper), floats(lower))
		UnpackBF16(floats(gotUpper), floats(gotLower), pairs)
		if !slices.Equal(gotUpper, upper) || !slices.Equal(gotLower, lower) {
			t.Errorf("%v changed some bits", level)
		}
		restore()
	}
}
