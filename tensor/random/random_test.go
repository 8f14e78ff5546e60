package random_test

import (
	"math"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/random"
)

const draws = 50000

func TestDistributions(t *testing.T) {
	x := make([]float32, draws)
	for name, c := range map[string]struct {
		fill func()
		cdf  func(float64) float64
	}{
		"Uniform": {func() { random.New(1, "a").Uniform(x, -2, 5) }, distuv.Uniform{Min: -2, Max: 5}.CDF},
		"Normal":  {func() { random.New(1, "b").Normal(x, 3, 2) }, distuv.Normal{Mu: 3, Sigma: 2}.CDF},
		"one number from each step": {func() {
			for step := range x {
				x[step] = random.New(1, "c", uint64(step)).Float32(0)
			}
		}, distuv.UnitUniform.CDF},
	} {
		c.fill()
		slices.Sort(x)
		distance := 0.0
		for i, v := range x {
			distance = max(distance, math.Abs(c.cdf(float64(v))-float64(i)/draws))
		}
		if !(distance < 1.95/math.Sqrt(draws)) { // Kolmogorov's test at 0.1%
			t.Errorf("%s is %v from its distribution", name, distance)
		}
	}
}

func TestNeighbouringStreamsAreUnrelated(t *testing.T) {
	streams := []random.Stream{
		random.New(0, ""), random.New(1, ""), random.New(0, "a"), random.New(0, "b"), random.New(0, "a", 0),
		random.New(0, "a", 1), random.New(1, "a", 0), random.New(0, "a", 0, 0), random.New(0, "a", 0, 1), random.New(0, "a", 1, 0),
	}
	seen := map[uint64]bool{}
	var earlier [][]float64
	for n, s := range streams {
		x := make([]float64, draws/10)
		for i := range x {
			x[i] = float64(s.Float32(uint64(i)))
			if seen[s.Uint64(uint64(i))] {
				t.Fatalf("number %d of stream %d is a repeat", i, n)
			}
			seen[s.Uint64(uint64(i))] = true
		}
		for m, y := range earlier {
			if r := stat.Correlation(x, y, nil); !(math.Abs(r) < 4/math.Sqrt(float64(len(x)))) {
				t.Errorf("streams %d and %d have correlation %v", m, n, r)
			}
		}
		earlier = append(earlier, x)
	}
}

func TestGoldenHash(t *testing.T) {
	x := make([]float32, 2*draws)
	random.New(7, "uniform", 1, 2).Uniform(x[:draws], -0.3, 0.7)
	random.New(7, "normal").Normal(x[draws:], 0.1, 0.3)
	const golden uint64 = 0x695ac5a95246db5e
	if got := xxh3.Hash(raw.Bytes(x)); got != golden {
		t.Errorf("the numbers hash to %#x, want %#x", got, golden)
	}
}

func TestNothingAllocates(t *testing.T) {
	allocations := testing.AllocsPerRun(10, func() {
		var x [8]float32
		random.New(1, "site", 2, 3).Normal(x[:], 0, 1)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
