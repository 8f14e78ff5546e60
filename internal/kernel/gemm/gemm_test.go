package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/tensor"
)

const guard = -7777.25

var negativeZero = float32(math.Copysign(0, -1))

func (m Matrix) at(i, j int) *float32 { return &m.Data[i*m.RowStride+j*m.ColStride] }

// The ways in which a matrix can lie in memory.
const (
	byRows = iota
	byColumns
	scattered
)

// randomMatrix returns a misaligned matrix with guard values before, between and after its rows.
func randomMatrix(rng *rand.Rand, rows, cols, layout int, density float64) Matrix {
	if layout == byColumns {
		return randomMatrix(rng, cols, rows, byRows, density).T()
	}
	m := Matrix{Rows: rows, Cols: cols, ColStride: 1 + layout/scattered}
	m.RowStride = cols*m.ColStride + rng.IntN(3)
	m.Data = slices.Repeat([]float32{guard}, rows*m.RowStride+40)[rng.IntN(16):]
	for i := range rows {
		for j := range cols {
			*m.at(i, j) = []float32{0, negativeZero}[rng.IntN(2)]
			if rng.Float64() < density {
				*m.at(i, j) = float32(rng.NormFloat64())
			}
		}
	}
	return m
}

// spoil makes products underflow to either zero, and plants numbers that are not finite.
func spoil(rng *rand.Rand, m Matrix) {
	for i := range m.Rows {
		for j := range m.Cols {
			*m.at(i, j) *= 1e-30
		}
	}
	if m.Rows*m.Cols > 0 {
		for _, x := range []float64{math.Inf(1), math.Inf(-1), math.NaN()}[:rng.IntN(4)] {
			*m.at(rng.IntN(m.Rows), rng.IntN(m.Cols)) = float32(x)
		}
	}
}

// chain is the definition of one element.
func chain(start float32, a, b Matrix, i, j, from, to int) float32 {
	for k := from; k < to; k++ {
		start = kernel.FMA32(*a.at(i, k), *b.at(k, j), start)
	}
	if start == 0 {
		return 0
	}
	return start
}

func wantBits(t *testing.T, what string, got, want []float32) {
	t.Helper()
	for i, x := range got {
		if math.Float32bits(x) != math.Float32bits(want[i]) && !(math.IsNaN(float64(x)) && math.IsNaN(float64(want[i]))) {
			t.Fatalf("%s: number %d is %v, want %v", what, i, x, want[i])
		}
	}
}

func eachLevelAndThreadCount(run func(name string, threads int)) {
	for _, level := range kernel.Available() {
		restore := kernel.Use(level)
		for _, threads := range []int{1, 3} {
			run(fmt.Sprintf("%v, %d threads", level, threads), threads)
		}
		restore()
	}
}

// randomFactors tries every width up to a strip and a half, and then larger ones.
func randomFactors(rng *rand.Rand, trial int) (a, b Matrix) {
	m, k, n := rng.IntN(40), rng.IntN(140), trial
	if large := [][3]int{{263, 67, 131}, {31, 257, 307}, {521, 129, 7}, {64, 128, 256}, {5, 0, 40}}; trial >= 192 {
		size := large[trial%len(large)]
		m, k, n = size[0], size[1], size[2]
	}
	a = randomMatrix(rng, m, k, rng.IntN(3), []float64{0.05, 0.3, 1}[rng.IntN(3)])
	b = randomMatrix(rng, k, n, rng.IntN(3), 0.9)
	if rng.IntN(4) == 0 {
		spoil(rng, a)
		spoil(rng, b)
	}
	return a, b
}

const trials = 207

func TestMulIsOneChainForEachElement(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	multipliers := map[int]*Multiplier{1: NewMultiplier(1), 3: NewMultiplier(3)}
	for trial := range trials {
		a, b := randomFactors(rng, trial)
		before := randomMatrix(rng, a.Rows, b.Cols, byRows, 0.5)
		options := []Options{{}, {Continue: true}, {Bias: randomMatrix(rng, 1, b.Cols, byRows, 0.5).Data}}[rng.IntN(3)]
		options.ReLU = rng.IntN(2) == 0

		want := before
		want.Data = slices.Clone(before.Data)
		for i := range want.Rows {
			for j := range want.Cols {
				var x float32
				if options.Continue {
					x = *before.at(i, j)
				} else if options.Bias != nil {
					x = options.Bias[j]
				}
				if x = chain(x, a, b, i, j, 0, a.Cols); options.ReLU && x < 0 {
					x = 0
				}
				*want.at(i, j) = x
			}
		}
		eachLevelAndThreadCount(func(name string, threads int) {
			got := before
			got.Data = slices.Clone(before.Data)
			multipliers[threads].Mul(got, a, b, options)
			wantBits(t, fmt.Sprintf("trial %d, %s", trial, name), got.Data, want.Data)
		})
	}
}

func TestFoldAddsEachShardsChainInOrder(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	folders := map[int]*Folder{1: NewFolder(1), 3: NewFolder(3)}
	for trial := range trials {
		a, b := randomFactors(rng, trial)
		bounds := []int{0, a.Cols}
		for range rng.IntN(4) {
			bounds = append(bounds, []int{0, rng.IntN(a.Cols + 1), rng.IntN(a.Cols + 1)}[rng.IntN(3)])
		}
		slices.Sort(bounds)
		shards := tensor.Run{From: rng.IntN(len(bounds) - 1)}
		shards.To = shards.From + 1 + rng.IntN(len(bounds)-1-shards.From)
		first, size := rng.IntN(2) == 0, a.Rows*b.Cols
		before := randomMatrix(rng, 1, size, byRows, 0.5).Data

		want := slices.Clone(before)
		for e := range size {
			for s := shards.From; s < shards.To; s++ {
				term := chain(0, a, b, e/b.Cols, e%b.Cols, bounds[s], bounds[s+1])
				if !first || s > shards.From {
					term += want[e]
				}
				want[e] = term
			}
		}
		eachLevelAndThreadCount(func(name string, threads int) {
			folders[threads].Reset(a, b, bounds)
			got := slices.Clone(before)
			for offset := 0; offset < size; {
				n := 1 + rng.IntN([]int{min(20, size-offset), size - offset}[rng.IntN(2)])
				block := slices.Concat([]float32{guard}, got[offset:offset+n], []float32{guard})
				folders[threads].Fold(block[1:1+n], offset, shards, first)
				if block[0] != guard || block[1+n] != guard {
					t.Fatalf("trial %d, %s: wrote outside the block", trial, name)
				}
				offset += copy(got[offset:], block[1:1+n])
			}
			wantBits(t, fmt.Sprintf("trial %d, %s", trial, name), got, want)
		})
	}
}

func TestMulAgreesWithGonum(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	wide := func(m Matrix) *mat.Dense {
		dense := mat.NewDense(m.Rows, m.Cols, nil)
		dense.Apply(func(i, j int, _ float64) float64 { return float64(*m.at(i, j)) }, dense)
		return dense
	}
	for _, layouts := range [][2]int{{byRows, byColumns}, {byRows, byRows}, {byColumns, byRows}} {
		for _, density := range []float64{0.2, 1} {
			a, b := randomMatrix(rng, 67, 211, layouts[0], density), randomMatrix(rng, 211, 149, layouts[1], 1)
			c := randomMatrix(rng, 67, 149, byRows, 1)
			NewMultiplier(2).Mul(c, a, b, Options{})
			var want mat.Dense
			want.Mul(wide(a), wide(b))
			if !mat.EqualApprox(wide(c), &want, 1e-4) {
				t.Errorf("layouts %v at density %v differ from gonum's product", layouts, density)
			}
		}
	}
}

// Without this, the tests above could pass on the dense kernel alone.
func TestZerosAreSkippedOnlyBesideFiniteNumbers(t *testing.T) {
	rng := rand.New(rand.NewPCG(7, 8))
	eachLevelAndThreadCount(func(name string, threads int) {
		skips := func(density float64, corner float32) bool {
			f, b := NewFolder(threads), randomMatrix(rng, 64, 128, byRows, 1)
			*b.at(0, 0) = corner
			f.Reset(randomMatrix(rng, 30, 64, byRows, density), b, []int{0, 64})
			return f.panels[0].skipZeros
		}
		if !skips(0.3, 1) || skips(1, 1) || skips(0.3, float32(math.Inf(1))) {
			t.Errorf("%s: picked the wrong kernel", name)
		}
	})
}

func TestShapesThatDoNotFitPanic(t *testing.T) {
	square, short := RowMajor(make([]float32, 9), 3, 3), RowMajor(make([]float32, 8), 3, 3)
	for name, factors := range map[string][3]Matrix{
		"short result": {short, square, square}, "short factor": {square, square, short},
		"inner sizes": {square, square.part(0, 0, 3, 2), square}, "result by columns": {square.T(), square, square},
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s: no panic", name)
				}
			}()
			NewMultiplier(1).Mul(factors[0], factors[1], factors[2], Options{})
		}()
	}
}
