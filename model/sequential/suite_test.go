package sequential

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor/vec"
)

func TestGradientsAgreeWithFiniteDifferences(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		batch, losses := model.Batch{Set: p.set, Shards: shardsOf(3, 3, 1)[1:]}, make([]model.Loss, 2)
		m, weights := p.build(1), slices.Clone(p.weights)
		gradient, _ := p.mean(batch.Shards)
		for i, got := range gradient {
			loss := func(at float64) float64 {
				weights[i] = float32(at)
				must(m.Gradient(weights, batch, losses))
				weights[i] = p.weights[i]
				return (losses[0].Sum + losses[1].Sum) / (losses[0].Weight + losses[1].Weight)
			}
			// A step that crosses a corner, as ReLU and max pooling have, is tried again shorter.
			var want float64
			agrees := func(step float64) bool {
				want = fd.Derivative(loss, float64(p.weights[i]), &fd.Settings{Formula: fd.Central, Step: step})
				return math.Abs(got-want) <= 1e-3*max(1, math.Abs(want))
			}
			if !slices.ContainsFunc([]float64{0x1p-10, 0x1p-12, 0x1p-14}, agrees) {
				t.Fatalf("number %d of the gradient is %v, want %v", i, got, want)
			}
		}
	})
}

func wantSameBitsEverywhere(t *testing.T, p problem, shards [][]int) []float32 {
	want, wantLosses := p.sum(p.build(1), shards, len(shards), len(p.weights))
	for _, level := range kernel.Available() {
		restore := kernel.Use(level)
		for threads, block := range map[int]int{1: len(want)/23 + 1, 3: len(want)/2 + 1} {
			m := p.build(threads)
			for _, perWorker := range []int{1, 2, 3, len(shards)} {
				got, losses := p.sum(m, shards, perWorker, block)
				where := fmt.Sprintf("%v, %d threads, %d shards a worker", level, threads, perWorker)
				wantBits(t, where, got, want)
				if fmt.Sprint(losses) != fmt.Sprint(wantLosses) {
					t.Fatalf("%s: the losses are %v, want %v", where, losses, wantLosses)
				}
			}
		}
		restore()
	}
	return want
}

func TestSameBitsOnEverySplitLevelAndThreadCount(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		wantSameBitsEverywhere(t, p, shardsOf(0, 1, 70, 0, 0, 0, 13, 1))
		// A worker that holds the long shard slices all of its shards, and the others do not.
		wantSameBitsEverywhere(t, p, shardsOf(0, 5, longShard+3, 0, 1, 9))
	})
}

// These layers are large enough for threads and for skipping zeros.
func largeProblem() problem {
	return randomProblem("layers: [{dense: 131}, relu, {dense: 149}, tanh, {dense: 5}]", []int{101}, 5, 120)
}

func TestSameBitsInALargerNetwork(t *testing.T) {
	wantSameBitsEverywhere(t, largeProblem(), shardsOf(67, 0, 31, 22))
}

func TestAnInfiniteWeightBehindZerosIsNeverHidden(t *testing.T) {
	p := largeProblem()
	p.weights[131*101] = -1e9                     // the first unit's bias: its ReLU is always zero
	p.weights[131*101+131] = float32(math.Inf(1)) // and this weight reads that unit
	if vec.AllFinite(wantSameBitsEverywhere(t, p, shardsOf(20, 1, 0, 9))) {
		t.Error("the gradient is finite")
	}
}

func TestSlicingChangesNoBit(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		n, shards := p.build(1).(*network), shardsOf(0, 100, 1, 37)
		want, wantLosses := p.sum(n, shards, len(shards), 100)
		for _, n.sliceRows = range []int{1, 7, 64} {
			got, losses := make([]float32, len(p.weights)), make([]model.Loss, len(shards))
			foldAll(n.gradientInSlices(p.weights, model.Batch{Set: p.set, Shards: shards}, losses), got, 100, len(shards), true)
			wantBits(t, "the gradient", got, want)
			if !slices.Equal(losses, wantLosses) {
				t.Fatalf("the losses are %v, want %v", losses, wantLosses)
			}
		}
	})
}

func TestEmptyShardsAddNothing(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		m := p.build(1)
		want, _ := p.sum(m, shardsOf(5, 2), 2, 50)
		got, losses := p.sum(m, shardsOf(0, 5, 0, 2, 0), 1, 50)
		wantBits(t, "the gradient", got, want)
		if losses[0] != (model.Loss{}) {
			t.Errorf("an empty shard has the loss %v", losses[0])
		}
		got, _ = p.sum(m, shardsOf(0, 0), 2, 50)
		wantBits(t, "an empty batch's gradient", got, make([]float32, len(got)))
	})
}

func TestUnevenShardsGiveTheWholeBatchsMean(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		m := p.build(2).(*network)
		if m.StatisticsLen() > 0 {
			t.Skip("each shard is normalized by its own statistics")
		}
		want, wantLoss := p.mean(shardsOf(700))
		got, loss := p.mean(shardsOf(1, 0, 200, 3, 256, 240))
		wantClose(t, "the gradient", got, want, 1e-5)
		wantClose(t, "the loss", []float64{loss}, []float64{wantLoss}, 1e-12)
		if !m.IsRandom() {
			evaluated := must(m.Evaluate(p.weights, p.set, shardsOf(700)[0], make([]float32, 700*3)))
			wantClose(t, "the evaluated loss", []float64{evaluated.Sum / evaluated.Weight}, []float64{wantLoss}, 1e-12)
		}
	})
}

func TestASteadyStepAllocatesNothing(t *testing.T) {
	eachLayer(t, func(t *testing.T, p problem) {
		for _, shards := range [][][]int{shardsOf(40, 0, 41), shardsOf(300, 1)} {
			m, sum, losses, outputs := p.build(2), slices.Clone(p.weights), make([]model.Loss, len(shards)), make([]float32, 300*3)
			step := func() {
				foldAll(must(m.Gradient(p.weights, model.Batch{Set: p.set, Shards: shards}, losses)), sum, 100, len(shards), true)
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
