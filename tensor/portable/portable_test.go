package portable_test

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/portable"
)

// The oracles work in 400 bits, since package math is itself a few ulp out in places.

func wide(x float64) *big.Float { return big.NewFloat(x).SetPrec(400) }

// exactExp sums the series at x/2**20, and squares that 20 times.
func exactExp(x *big.Float) *big.Float {
	small, sum, term := wide(0).SetMantExp(x, -20), wide(1), wide(1)
	for n := 1.0; n < 20; n++ {
		sum.Add(sum, term.Mul(term, small).Quo(term, wide(n)))
	}
	for range 20 {
		sum.Mul(sum, sum)
	}
	return sum
}

// exactLog improves an estimate by a step of Newton's method.
func exactLog(x float64) *big.Float {
	m, exponent := math.Frexp(x)
	y := wide(math.Log(m) + float64(exponent)*math.Ln2)
	step := wide(x)
	return y.Add(y, step.Quo(step, exactExp(y)).Sub(step, wide(1)))
}

// exactCos sums the series at x/2**60, and doubles the angle 60 times.
func exactCos(x float64) *big.Float {
	small, sum, term := wide(math.Ldexp(x, -60)), wide(1), wide(1)
	for n := 2.0; n < 20; n += 2 {
		sum.Add(sum, term.Mul(term, small).Mul(term, small).Quo(term, wide(-n*(n-1))))
	}
	for range 60 {
		sum.Mul(sum, sum).Add(sum, sum).Sub(sum, wide(1))
	}
	return sum
}

func TestAccuracyAndGoldenHash(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	within := func(size float64) float64 { return float64(float64(r.Int64()-1<<62) / (1 << 62) * size) }
	var results []float64
	check := func(name string, x, got float64, exact *big.Float, limit float64) {
		t.Helper()
		want, _ := exact.Float64()
		ulp := math.Nextafter(math.Abs(want), math.Inf(1)) - math.Abs(want)
		off, _ := exact.Sub(exact, wide(got)).Quo(exact, wide(ulp)).Float64()
		if !(math.Abs(off) <= limit) {
			t.Errorf("%s at %v = %v, want %v: %.2f ulp", name, x, got, want, off)
		}
		results = append(results, got)
	}
	pow := func(x, y, limit float64) {
		t.Helper()
		log := exactLog(x)
		check("Pow", x, portable.Pow(x, y), exactExp(log.Mul(log, wide(y))), limit)
	}
	for range 1000 {
		for _, x := range []float64{within(1), within(709), within(18) - 727} {
			check("Exp", x, portable.Exp(x), exactExp(wide(x)), 1)
		}
		for _, x := range []float64{1 + within(0.9), 1 + within(1e-6), math.Float64frombits(r.Uint64N(0x7ff << 52))} {
			check("Log", x, portable.Log(x), exactLog(x), 1)
		}
		for _, x := range []float64{within(7), within(1 << 40), float64(r.IntN(1000)) * (math.Pi / 2)} {
			check("Cos", x, portable.Cos(x), exactCos(x), 2)
		}
		pow(1+within(0.9), within(9), 2)
		pow(0.999, float64(r.IntN(20000)), 2)
		pow(1.4+within(0.1), within(1700), 32)
	}
	const golden uint64 = 0xcb7be8af14a7ef2a
	if got := xxh3.Hash(raw.Bytes(results)); got != golden {
		t.Errorf("the results hash to %#x, want %#x", got, golden)
	}
}

func TestSpecialCasesAreThoseOfPackageMath(t *testing.T) {
	inf := math.Inf(1)
	check := func(name string, got, want float64, args ...float64) {
		t.Helper()
		if math.Float64bits(got) != math.Float64bits(want) && (!math.IsNaN(got) || !math.IsNaN(want)) {
			t.Errorf("%s%v = %v, want %v", name, args, got, want)
		}
	}
	for _, x := range []float64{0, 1e-300, 709.79, 1e300, -745.2, -1e300, inf, -inf, math.NaN()} {
		check("Exp", portable.Exp(x), math.Exp(x), x)
	}
	for _, x := range []float64{0, 1, -1, inf, -inf, math.NaN()} {
		check("Log", portable.Log(x), math.Log(x), x)
	}
	for _, x := range []float64{0, math.Pi, inf, -inf, math.NaN()} {
		check("Cos", portable.Cos(x), math.Cos(x), x)
	}
	values := []float64{0, math.Copysign(0, -1), 1, -1, 4, -4, 0.25, inf, -inf, math.NaN()}
	for _, x := range values {
		for _, y := range []float64{0, 1, -1, 2, 3, -3, 0.5, 1e308, -1e308, inf, -inf, math.NaN()} {
			check("Pow", portable.Pow(x, y), math.Pow(x, y), x, y)
		}
	}
}
