package kernel

import (
	"math"
	"testing"
)

func TestActivationsAgreeWithFloat64(t *testing.T) {
	const above, below = 1.5, 0.75
	sigmoid := func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
	density := func(x float64) float64 { return math.Exp(-x*x/2) / math.Sqrt(2*math.Pi) }
	cumulative := func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

	x := []float32{1e-30, -1e-30, 1e-6, -1e-6, 90, -90, 1e30, -1e30}
	for i := -20_000; i <= 20_000; i++ {
		x = append(x, float32(i)/1000)
	}
	y, slope, bend := make([]float32, len(x)), make([]float32, len(x)), make([]float32, len(x))
	for name, c := range map[string]struct {
		run  func()
		want func(x float64) (y, slope, bend float64)
	}{
		"GELU": {func() { GELU(y, slope, x); GELUBend(bend, x) }, func(x float64) (_, _, _ float64) {
			return x * cumulative(x), cumulative(x) + x*density(x), density(x) * (2 - x*x)
		}},
		"SiLU": {func() { SiLU(y, slope, x); SiLUBend(bend, x) }, func(x float64) (_, _, _ float64) {
			s := sigmoid(x)
			return x * s, s + x*s*(1-s), s * (1 - s) * (2 + x*(1-2*s))
		}},
		"ELU": {func() { ELU(y, slope, x, above, below); ELUBend(bend, x, below) }, func(x float64) (_, _, _ float64) {
			if x > 0 {
				return above * x, above, 0
			}
			return below * math.Expm1(x), below * math.Exp(x), below * math.Exp(x)
		}},
	} {
		c.run()
		for i, at := range x {
			// The value is right in relation to its size, down to where GELU's tail is cut. So is the
			// derivatives' error in relation to 1, except that SiLU's grows with x, as 1-sigmoid(x) is rounded.
			wantY, wantSlope, wantBend := c.want(float64(at))
			if !(math.Abs(float64(y[i])-wantY) <= 3e-6*math.Abs(wantY)+1e-14 &&
				math.Abs(float64(slope[i])-wantSlope) <= 2e-6 && math.Abs(float64(bend[i])-wantBend) <= 2e-6) {
				t.Fatalf("%s(%v) = %v, %v, %v, want %v, %v, %v", name, at, y[i], slope[i], bend[i], wantY, wantSlope, wantBend)
			}
		}
	}

	Sigmoid(y, x)
	for i, at := range x {
		want := float32(sigmoid(float64(at)))
		if at < -87 {
			want = 0
		}
		if ulps := int64(math.Float32bits(y[i])) - int64(math.Float32bits(want)); ulps < -3 || ulps > 3 {
			t.Fatalf("Sigmoid(%v) = %v, want %v", at, y[i], want)
		}
	}
}

func TestActivationsKeepNaN(t *testing.T) {
	x, slope := []float32{float32(math.NaN())}, make([]float32, 1)
	for name, run := range map[string]func(y []float32){
		"GELU":      func(y []float32) { GELU(y, slope, x) },
		"SiLU":      func(y []float32) { SiLU(y, slope, x) },
		"ELU":       func(y []float32) { ELU(y, slope, x, 1, 1) },
		"LeakyReLU": func(y []float32) { LeakyReLU(y, slope, x, 0) },
		"Sigmoid":   func(y []float32) { Sigmoid(y, x) },
	} {
		y := make([]float32, 1)
		if run(y); !math.IsNaN(float64(y[0])) {
			t.Errorf("%s(NaN) = %v", name, y[0])
		}
	}
}
