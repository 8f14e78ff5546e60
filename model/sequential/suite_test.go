package sequential

import (
	"math"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/tensor/vec"
)

func TestEachLayerConforms(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		// A worker that holds the long shard slices all of its shards, and the others do not.
		conform.Checks.Run(t, p.subject(conform.Shards(0, 1, 70, 0, 0, 0, 13, 1), conform.Shards(0, 5, longShard+3, 0, 1, 9)))
	})
}

func wantSameBitsEverywhere(t *testing.T, p problem, shards [][]int) {
	t.Helper()
	if err := conform.SameBitsOnAnyRing.On(p.subject(shards)); err != nil {
		t.Error(err)
	}
}

// These layers are large enough for threads and for skipping zeros.
func largeProblem() problem {
	return randomProblem("layers: [{dense: 131}, relu, {dense: 149}, tanh, {dense: 5}]", []int{101}, 5, 120)
}

func TestSameBitsInALargerNetwork(t *testing.T) {
	wantSameBitsEverywhere(t, largeProblem(), conform.Shards(67, 0, 31, 22))
}

func TestAnInfiniteWeightBehindZerosIsNeverHidden(t *testing.T) {
	p := largeProblem()
	p.weights[131*101] = -1e9                     // the first unit's bias: its ReLU is always zero
	p.weights[131*101+131] = float32(math.Inf(1)) // and this weight reads that unit
	shards := conform.Shards(20, 1, 0, 9)
	wantSameBitsEverywhere(t, p, shards)
	if gradient, _ := p.sum(p.build(1), shards, len(shards), len(p.weights)); vec.AllFinite(gradient) {
		t.Error("the gradient is finite")
	}
}

func TestSlicingChangesNoBit(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		n, shards := p.build(1).(*network), conform.Shards(0, 100, 1, 37)
		want, wantLosses := p.sum(n, shards, len(shards), 100)
		for _, n.sliceRows = range []int{1, 7, 64} {
			got, losses := make([]float32, len(p.weights)), make([]model.Loss, len(shards))
			conform.Fold(n.gradientInSlices(p.weights, model.Batch{Set: p.set, Shards: shards}, losses), got, 100, len(shards), true)
			wantBits(t, "the gradient", got, want)
			if !slices.Equal(losses, wantLosses) {
				t.Fatalf("the losses are %v, want %v", losses, wantLosses)
			}
		}
	})
}

func TestUnevenShardsGiveTheWholeBatchsMean(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		m := p.build(2).(*network)
		if m.StatisticsLen() > 0 {
			t.Skip("each shard is normalized by its own statistics")
		}
		want, wantLoss := p.mean(conform.Shards(700))
		got, loss := p.mean(conform.Shards(1, 0, 200, 3, 256, 240))
		wantClose(t, "the gradient", got, want, 1e-5)
		wantClose(t, "the loss", []float64{loss}, []float64{wantLoss}, 1e-12)
		if !m.IsRandom() {
			evaluated := must(m.Evaluate(p.weights, p.set, conform.Shards(700)[0], make([]float32, 700*3)))
			wantClose(t, "the evaluated loss", []float64{evaluated.Sum / evaluated.Weight}, []float64{wantLoss}, 1e-12)
		}
	})
}

func TestASteadyStepAllocatesNothing(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		for _, shards := range [][][]int{conform.Shards(40, 0, 41), conform.Shards(300, 1)} {
			m, sum, losses, outputs := p.build(2), slices.Clone(p.weights), make([]model.Loss, len(shards)), make([]float32, 300*3)
			step := func() {
				conform.Fold(must(m.Gradient(p.weights, model.Batch{Set: p.set, Shards: shards}, losses)), sum, 100, len(shards), true)
				must(m.Evaluate(p.weights, p.set, shards[0], outputs))
			}
			// A thread gets its working memory with its first task, which may come in any step.
			n := testing.AllocsPerRun(5, step)
			for tries := 0; n != 0 && tries < 8; tries++ {
				n = testing.AllocsPerRun(5, step)
			}
			if n != 0 {
				t.Errorf("%v allocations in a step", n)
			}
		}
	})
}
