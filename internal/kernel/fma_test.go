package kernel

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
)

func exactFMA(a, b, c float32) float32 {
	wide := func(x float32) *big.Float { return big.NewFloat(float64(x)).SetPrec(1024) }
	sum := wide(a)
	result, _ := sum.Mul(sum, wide(b)).Add(sum, wide(c)).Float32()
	return result
}

func TestFMA32RoundsOnce(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	finite := func() float32 { return math.Float32frombits(r.Uint32N(0x7f800000) | r.Uint32()<<31) }
	power := func(n int) float32 { return float32(math.Ldexp(float64(1-2*r.IntN(2)), n)) }
	// check also reports whether rounding twice would have gone wrong.
	check := func(a, b, c float32) bool {
		t.Helper()
		want := exactFMA(a, b, c)
		if got := FMA32(a, b, c); math.Float32bits(got) != math.Float32bits(want) {
			t.Fatalf("FMA32(%x, %x, %x) = %x, want %x", a, b, c, got, want)
		}
		return float32(math.FMA(float64(a), float64(b), float64(c))) != want
	}

	traps := map[string]int{}
	for range 10000 {
		check(finite(), finite(), finite())
		a, b := r.Float32(), r.Float32()
		check(a, b, -float32(a*b))

		// A product that is a hair under half of c's last place.
		hair := float32(1+r.IntN(100)) / (1 << 23)
		c := finite()
		_, exponent := math.Frexp(float64(c))
		half := max(exponent, -125) - 25
		if check((1+hair)*power(half/2), (1-hair)*power(half-half/2), c) {
			traps["normal"]++
		}
		if check((1+hair)*power(-75), (1-hair)*power(-75), math.Float32frombits(r.Uint32N(1<<23))) {
			traps["denormal"]++
		}
		// A product that is a tie itself, which a tiny c must break.
		if check(float32(4097+2*r.IntN(500)), float32(4097+2*r.IntN(500)), power(-60)) {
			traps["tie"]++
		}
	}
	if check(0x1.000002p52, 0x1.fffffcp50, math.MaxFloat32) {
		traps["overflow"]++
	}
	if len(traps) != 4 {
		t.Errorf("some kind of case never rounded wrongly twice: %v", traps)
	}
}

func TestFMA32OfSpecialValues(t *testing.T) {
	for _, a := range specials {
		for _, b := range specials {
			for _, c := range specials {
				want := float32(math.FMA(float64(a), float64(b), float64(c)))
				if size := math.Abs(float64(want)); size <= math.MaxFloat32 {
					want = exactFMA(a, b, c)
				}
				got := FMA32(a, b, c)
				if math.Float32bits(got) != math.Float32bits(want) && (!math.IsNaN(float64(got)) || !math.IsNaN(float64(want))) {
					t.Errorf("FMA32(%v, %v, %v) = %v, want %v", a, b, c, got, want)
				}
			}
		}
	}
}
