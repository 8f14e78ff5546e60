package gemm

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// product returns a copy of c in which each element has continued its chain from start.
func product(c, a, b Matrix, start func(i, j int) float32) []float32 {
	c.Data = slices.Clone(c.Data)
	for i := range c.Rows {
		for j := range c.Cols {
			*c.at(i, j) = chain(start(i, j), a, b, i, j, 0, a.Cols)
		}
	}
	return c.Data
}

func TestAFactorInPlaceGivesTheSameChains(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for trial := range 24 {
		m, k, n := 1+rng.IntN(60), 1+rng.IntN(300), Unit*(1+trial%10)
		a, b := randomMatrix(rng, m, k, trial%2, 1), randomMatrix(rng, k, n, rng.IntN(3), 0.9)
		before, bias := randomMatrix(rng, m, n, byRows, 0.5), randomMatrix(rng, 1, n, byRows, 0.5).Data
		if !isDirect(before, a) {
			t.Fatalf("a %dx%d factor with no zeros is packed", m, k)
		}
		options := []Options{{}, {Continue: true}, {Bias: bias}}[trial%3]
		want := product(before, a, b, []func(i, j int) float32{
			func(int, int) float32 { return 0 },
			func(i, j int) float32 { return *before.at(i, j) },
			func(_, j int) float32 { return bias[j] },
		}[trial%3])
		eachLevelAndThreadCount(func(name string, threads int) {
			c := before
			c.Data = slices.Clone(before.Data)
			NewMultiplier(threads).Mul(c, a, b, options)
			wantBits(t, name, c.Data, want)
		})
	}
}

func TestDirectPadsAndMultiplies(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for trial := range 24 {
		m, k, n := 1+rng.IntN(40), 1+rng.IntN(80), 1+rng.IntN(150)
		a, b := randomMatrix(rng, m, k, trial%2, 0.7), randomMatrix(rng, k, n, rng.IntN(3), 0.9)
		padded := RowMajor(make([]float32, k*roundUp(n, Unit)), k, roundUp(n, Unit))
		gather(view{padded.Data, padded.RowStride}, b)
		before, start := randomMatrix(rng, m, padded.Cols, byRows, 1), randomMatrix(rng, m, padded.Cols, byRows, float64(trial/2%2))
		want := product(before, a, padded, func(i, j int) float32 { return *start.at(i, j) })
		if trial/2%2 == 0 {
			start = Matrix{}
		}
		eachLevelAndThreadCount(func(name string, _ int) {
			var d Direct
			right, c := randomMatrix(rng, k, padded.Cols, byRows, 1), before
			c.Data = slices.Clone(before.Data)
			d.Copy(right, b)
			d.Mul(c, start, a, right)
			wantBits(t, name, c.Data, want)
		})
	}
}
