package vec_test

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/lockstep/lockstep/tensor/vec"
)

var stride = flag.Uint64("stride", 9973, "check accuracy at every so many float32s; 1 tries them all")

// ulps returns how far got is from want, in units of a float32's last place.
func ulps(got float32, want float64) float64 {
	if rounded := float32(want); !vec.AllFinite([]float32{got, rounded}) {
		return when(same(got, rounded), 0, math.Inf(1))
	}
	if math.Signbit(float64(got)) != math.Signbit(want) {
		return math.Inf(1)
	}
	_, exponent := math.Frexp(max(math.Abs(want), 0x1p-126))
	return math.Ldexp(math.Abs(float64(got)-want), 24-exponent)
}

func TestAccuracy(t *testing.T) {
	edges := []float32{
		0, float32(math.Copysign(0, -1)), 1, -1, nan, inf, -inf, math.MaxFloat32, -math.MaxFloat32, 0x1p-149, -0x1p-149,
		88.72283, 88.72284, -87.33654, -87.33655, -103.97208, -103.97209, 9.01, -9.02, 0.99999994, 1.0000001,
	}
	for _, c := range []struct {
		name  string
		fn    func(dst, x []float32)
		want  func(float64) float64
		limit float64
	}{{"Exp", vec.Exp, math.Exp, 2}, {"Log", vec.Log, math.Log, 2}, {"Tanh", vec.Tanh, math.Tanh, 3}} {
		x, dst, worst := slices.Clone(edges), make([]float32, 4096), 0.0
		for bits := uint64(0); bits < 1<<32; x = x[:0] {
			for ; len(x) < len(dst) && bits < 1<<32; bits += *stride {
				x = append(x, math.Float32frombits(uint32(bits)))
			}
			c.fn(dst[:len(x)], x)
			for i, v := range x {
				want := c.want(float64(v))
				if worst = max(worst, ulps(dst[i], want)); worst > c.limit {
					t.Fatalf("%s(%v) = %v, want %v: %.2f ulp", c.name, v, dst[i], want, worst)
				}
			}
		}
		t.Logf("%s: at worst %.2f ulp", c.name, worst)
	}
}

func TestSoftmaxAgreesWithGonum(t *testing.T) {
	const rows = 131 // more than two groups
	for _, width := range []int{1, 2, 10, 16, 17, 100, 256, 2049} {
		x := noise(uint64(width), rows*width)
		vec.AddScalar(x[:width], 1000)
		vec.AddScalar(x[width:2*width], -1000)
		dst, logSumExp := make([]float32, len(x)), make([]float32, rows)
		vec.Softmax(dst, x, width, logSumExp)
		for row := range rows {
			logits := widen(x[row*width:][:width])
			want := floats.LogSumExp(logits)
			if !(math.Abs(float64(logSumExp[row])-want) <= 3e-7*max(1, math.Abs(want))) {
				t.Fatalf("width %d, row %d: logSumExp = %v, want %v", width, row, logSumExp[row], want)
			}
			for i, logit := range logits {
				if got, want := dst[row*width+i], math.Exp(logit-want); !(math.Abs(float64(got)/want-1) < 2e-6) {
					t.Fatalf("width %d, row %d, column %d: got %v, want %v", width, row, i, got, want)
				}
			}
		}
		if vec.Softmax(x, x, width, nil); !slices.Equal(x, dst) {
			t.Errorf("width %d: the result differs in place", width)
		}
	}
}

func TestSoftmaxAtTheExtremes(t *testing.T) {
	for _, c := range []struct {
		x, want   []float32
		logSumExp float32
	}{
		{[]float32{-inf, 5, -inf}, []float32{0, 1, 0}, 5},
		{[]float32{-3e38, 3e38, 0}, []float32{0, 1, 0}, 3e38},
		{[]float32{0, 0, -86.9}, []float32{0.5, 0.5, 0}, math.Ln2}, // would be denormal
		{[]float32{1, nan, 2}, []float32{nan, nan, nan}, nan},
		{[]float32{1, inf, 2}, []float32{nan, nan, nan}, nan},
		{[]float32{-inf, -inf, -inf}, []float32{nan, nan, nan}, nan},
	} {
		got, logSumExp := make([]float32, 3), make([]float32, 1)
		vec.Softmax(got, c.x, 3, logSumExp)
		if !slices.EqualFunc(got, c.want, same) || !same(logSumExp[0], c.logSumExp) {
			t.Errorf("Softmax(%v) = %v, %v; want %v, %v", c.x, got, logSumExp[0], c.want, c.logSumExp)
		}
	}
}

func BenchmarkSoftmax(b *testing.B) {
	const rows = 64
	for _, width := range []int{10, 256, 4096} {
		x, dst, logSumExp := noise(1, rows*width), make([]float32, rows*width), make([]float32, rows)
		benchmarkLevels(b, fmt.Sprint(rows, "x", width), len(x), func() { vec.Softmax(dst, x, width, logSumExp) })
	}
}
