package vec_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// internal/kernel holds the levels to one another; these tests hold them to their meaning.

var (
	nan = float32(math.NaN())
	inf = float32(math.Inf(1))
)

func noise(seed uint64, n int) []float32 {
	r := rand.New(rand.NewPCG(seed, 0))
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(3 * r.NormFloat64())
	}
	return x
}

func widen(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

// same is ==, except that NaN is NaN.
func same(a, b float32) bool { return a == b || math.IsNaN(float64(a)) && math.IsNaN(float64(b)) }

func when(condition bool, yes, no float64) float64 {
	if condition {
		return yes
	}
	return no
}

func TestArithmetic(t *testing.T) {
	const a = 0.375
	type s = []float32
	for name, c := range map[string]struct {
		run  func(dst, x, y s)
		want func(dst, x, y float64) float64
	}{
		"Fill":      {func(d, _, _ s) { vec.Fill(d, a) }, func(_, _, _ float64) float64 { return a }},
		"Add":       {func(d, x, _ s) { vec.Add(d, x) }, func(d, x, _ float64) float64 { return d + x }},
		"Sub":       {func(d, x, _ s) { vec.Sub(d, x) }, func(d, x, _ float64) float64 { return d - x }},
		"Mul":       {func(d, x, _ s) { vec.Mul(d, x) }, func(d, x, _ float64) float64 { return d * x }},
		"Div":       {func(d, x, _ s) { vec.Div(d, x) }, func(d, x, _ float64) float64 { return d / x }},
		"Max":       {func(d, x, _ s) { vec.Max(d, x) }, func(d, x, _ float64) float64 { return when(d > x, d, x) }},
		"SubTo":     {vec.SubTo, func(_, x, y float64) float64 { return x - y }},
		"MulTo":     {vec.MulTo, func(_, x, y float64) float64 { return x * y }},
		"Abs":       {func(d, x, _ s) { vec.Abs(d, x) }, func(_, x, _ float64) float64 { return math.Abs(x) }},
		"Sign":      {func(d, x, _ s) { vec.Sign(d, x) }, func(_, x, _ float64) float64 { return when(x > 0, 1, when(x < 0, -1, x)) }},
		"Sqrt":      {func(d, x, _ s) { vec.Sqrt(d, x) }, func(_, x, _ float64) float64 { return math.Sqrt(x) }},
		"AddScalar": {func(d, _, _ s) { vec.AddScalar(d, a) }, func(d, _, _ float64) float64 { return d + a }},
		"Scale":     {func(d, _, _ s) { vec.Scale(d, a) }, func(d, _, _ float64) float64 { return d * a }},
		"ScaleTo":   {func(d, x, _ s) { vec.ScaleTo(d, x, a) }, func(_, x, _ float64) float64 { return x * a }},
		"AddScaled": {func(d, x, _ s) { vec.AddScaled(d, a, x) }, func(d, x, _ float64) float64 { return d + a*x }},
		"ScaleAdd":  {func(d, x, _ s) { vec.ScaleAdd(d, a, x) }, func(d, x, _ float64) float64 { return a*d + x }},
		"Lerp":      {func(d, x, _ s) { vec.Lerp(d, x, a) }, func(d, x, _ float64) float64 { return d + a*float64(float32(x-d)) }},
		"Clamp":     {func(d, _, _ s) { vec.Clamp(d, -1, 2) }, func(d, _, _ float64) float64 { return min(max(d, -1), 2) }},
		"Flush":     {func(d, _, _ s) { vec.Flush(d) }, func(d, _, _ float64) float64 { return when(math.Abs(d) < 0x1p-126, 0, d) }},
		"ReLU":      {func(d, x, _ s) { vec.ReLU(d, x) }, func(_, x, _ float64) float64 { return max(x, 0) }},
		"ReLUGrad":  {vec.ReLUGrad, func(_, grad, y float64) float64 { return when(y <= 0, 0, grad) }},
		"TanhGrad":  {vec.TanhGrad, func(_, grad, y float64) float64 { return grad * float64(float32(1-y*y)) }},
	} {
		before, x, y := noise(1, 100), noise(2, 100), noise(3, 100)
		specials := s{0, 1, -3, 0x1p-126, -0x1p-127, inf, -inf, nan}
		for _, u := range specials {
			for _, v := range specials {
				before, x, y = append(before, u), append(x, v), append(y, u)
			}
		}
		dst := slices.Clone(before)
		c.run(dst, x, y)
		for i, got := range dst {
			if want := float32(c.want(float64(before[i]), float64(x[i]), float64(y[i]))); !same(got, want) {
				t.Errorf("%s(dst=%v, %v, %v) = %v, want %v", name, before[i], x[i], y[i], got, want)
			}
		}
	}
}

func TestFromBytesRoundsAsDivision(t *testing.T) {
	src, dst := make([]uint8, 256), make([]float32, 256)
	for i := range src {
		src[i] = uint8(i)
	}
	vec.FromBytes(dst, src)
	for i, got := range dst {
		if want := float32(i) / 255; got != want {
			t.Errorf("byte %d gives %x, want %x", i, got, want)
		}
	}
}

func TestSumsAgreeWithGonum(t *testing.T) {
	x, y := noise(1, 10007), noise(2, 10007)
	vec.Scale(x, 1e30) // its squares overflow float32
	for name, c := range map[string][2]float64{
		"Sum":        {vec.Sum(x), floats.Sum(widen(x))},
		"Dot":        {vec.Dot(x, y), floats.Dot(widen(x), widen(y))},
		"SumSquares": {vec.SumSquares(x), floats.Dot(widen(x), widen(x))},
	} {
		if !(math.Abs(c[0]/c[1]-1) < 1e-12) {
			t.Errorf("%s = %v, want %v", name, c[0], c[1])
		}
	}
}

func TestAllFinite(t *testing.T) {
	x := append(noise(1, 99), math.MaxFloat32, -math.MaxFloat32, 0x1p-149)
	if !vec.AllFinite(x) || !vec.AllFinite(nil) {
		t.Error("finite numbers were refused")
	}
	for i := range x {
		for _, bad := range []float32{nan, -nan, inf, -inf} {
			spoiled := slices.Clone(x)
			spoiled[i] = bad
			if vec.AllFinite(spoiled) {
				t.Errorf("missed %v at %d", bad, i)
			}
		}
	}
}

func stored(shards, n int) vec.Stored {
	s := make(vec.Stored, shards)
	for i := range s {
		s[i] = noise(uint64(i), n)
	}
	return s
}

func TestStoredAddsOneShardAtATime(t *testing.T) {
	const offset, n = 7, 83
	s := stored(12, 100)
	for from := range 3 {
		for to := from; to <= len(s); to++ {
			for _, first := range []bool{false, true} {
				got := noise(99, n)
				want := slices.Clone(got)
				for shard := from; shard < to; shard++ {
					for i, term := range s[shard][offset:][:n] {
						if first && shard == from {
							want[i] = term
						} else {
							want[i] += term
						}
					}
				}
				s.Fold(got, offset, tensor.Run{From: from, To: to}, first)
				if !slices.Equal(got, want) {
					t.Errorf("shards [%d, %d), first %v: wrong sum", from, to, first)
				}
			}
		}
	}
}

func TestNothingAllocates(t *testing.T) {
	s := stored(8, 100)
	allocations := testing.AllocsPerRun(10, func() {
		var dst, x [100]float32 // on the heap if any call lets them escape
		s.Fold(x[:], 0, tensor.Run{To: 8}, true)
		vec.Softmax(dst[:], x[:], 10, nil)
		vec.AddScaled(dst[:], float32(vec.Dot(x[:], x[:])), x[:])
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// benchmarkLevels counts n float32s for each call of fn.
func benchmarkLevels(b *testing.B, name string, n int, fn func()) {
	for _, level := range kernel.Available() {
		b.Run(fmt.Sprint(name, "/", level), func(b *testing.B) {
			defer kernel.Use(level)()
			b.SetBytes(4 * int64(n))
			for b.Loop() {
				fn()
			}
		})
	}
}

func BenchmarkAddScaled(b *testing.B) {
	for _, n := range []int{10, 2048, 1 << 22} {
		dst, x := noise(1, n), noise(2, n)
		benchmarkLevels(b, fmt.Sprint(n), n, func() { vec.AddScaled(dst, 0.5, x) })
	}
}

func BenchmarkFold(b *testing.B) {
	const n = 1 << 14
	s, sum := stored(8, n), make([]float32, n)
	for _, shards := range []int{2, 4, 8} {
		benchmarkLevels(b, fmt.Sprint(shards), shards*n, func() { s.Fold(sum, 0, tensor.Run{To: shards}, true) })
	}
}
