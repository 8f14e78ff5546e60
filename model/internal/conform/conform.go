// Package conform holds the checks that every model must pass. Package modeltest
// offers them to plug-ins, and the built-in families call them with cases of their own.
package conform

import (
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/checklist"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// Subject is a model under test.
type Subject struct {
	// Build returns a new model that has been given its buffers.
	Build   func(threads int) (model.Model, error)
	Weights []float32
	// Batches each hold all of a step's shards. Some shard should be empty.
	Batches []model.Batch
	// Small is a batch of a few rows, two of them in one shard, for finite differences.
	Small model.Batch
	// Augmented says that the data varies from step to step.
	Augmented bool
}

// Checks lists them all. They switch SIMD levels, so they must not run in parallel with other tests.
var Checks = checklist.List[Subject]{
	checklist.New("GradientIsThatOfTheLoss", gradientIsThatOfTheLoss),
	checklist.New("Repeats", repeats),
	checklist.New("LeavesTheWeightsAlone", leavesTheWeightsAlone),
	checklist.New("ForgetsEarlierCalls", forgetsEarlierCalls),
	SameBitsOnAnyRing,
	checklist.New("EmptyShardsAddNothing", emptyShardsAddNothing),
	checklist.New("DeclaresItsRandomness", declaresItsRandomness),
	checklist.New("EvaluatesEachRowAlone", evaluatesEachRowAlone),
}

// SameBitsOnAnyRing tries other splits of the shards over workers, threads and SIMD levels.
var SameBitsOnAnyRing = checklist.New("SameBitsOnAnyRing", sameBitsOnAnyRing)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Shards deals out the first rows in shards of the given sizes.
func Shards(sizes ...int) [][]int {
	shards, next := make([][]int, len(sizes)), 0
	for s, size := range sizes {
		for range size {
			shards[s], next = append(shards[s], next), next+1
		}
	}
	return shards
}

// Fold adds the first so many shards into sum, a block at a time.
func Fold(folder tensor.Folder, sum []float32, block, shards int, first bool) {
	for at := 0; at < len(sum); at += block {
		folder.Fold(sum[at:min(at+block, len(sum))], at, tensor.Run{To: shards}, first)
	}
}

// Sum adds a batch's gradients as a ring does: each worker holds some shards, and folds them in blocks.
// Any statistics follow the gradient. It panics if the model fails.
func Sum(m model.Model, weights []float32, batch model.Batch, perWorker, block int) ([]float32, []model.Loss) {
	shards, n := batch.Shards, len(weights)
	tracker, tracks := m.(model.Tracker)
	if tracks {
		n += tracker.StatisticsLen()
	}
	// Neither is cleared in training, so a model must not count on zeros.
	sum, losses := slices.Repeat([]float32{7}, n), slices.Repeat([]model.Loss{{Sum: 7, Weight: 7}}, len(shards))
	for from := 0; from < len(shards); from += perWorker {
		to := min(from+perWorker, len(shards))
		held := batch
		held.Shards, held.First = shards[from:to], batch.First+from
		Fold(must(m.Gradient(weights, held, losses[from:to])), sum[:len(weights)], block, to-from, from == 0)
		if tracks {
			Fold(tracker.Statistics(), sum[len(weights):], block, to-from, from == 0)
		}
	}
	return sum, losses
}

// Total adds the shards' losses.
func Total(losses []model.Loss) (total model.Loss) {
	for _, loss := range losses {
		total.Sum, total.Weight = total.Sum+loss.Sum, total.Weight+loss.Weight
	}
	return total
}

// result is what a model makes of a batch.
type result struct {
	values []float32
	losses []model.Loss
}

// sum is that of one worker that holds all shards.
func (s Subject) sum(m model.Model, batch model.Batch) result {
	values, losses := Sum(m, s.Weights, batch, len(batch.Shards), len(s.Weights))
	return result{values, losses}
}

func (s Subject) fresh(batch model.Batch) result { return s.sum(must(s.Build(1)), batch) }

// sameBits counts every NaN as the same, since their bits differ between processors.
func sameBits(a, b float64) bool {
	return math.Float64bits(a) == math.Float64bits(b) || math.IsNaN(a) && math.IsNaN(b)
}

// Differs says where got has other bits than the start of want, or returns nil.
func Differs(got, want []float32) error {
	for i, x := range got {
		if !sameBits(float64(x), float64(want[i])) {
			return fmt.Errorf("number %d is %v and not %v", i, x, want[i])
		}
	}
	return nil
}

func (r result) differs(want result) error {
	if err := Differs(r.values, want.values); err != nil {
		return err
	}
	for i, loss := range r.losses {
		if !sameBits(loss.Sum, want.losses[i].Sum) || !sameBits(loss.Weight, want.losses[i].Weight) {
			return fmt.Errorf("the loss is %v and not %v", loss, want.losses[i])
		}
	}
	return nil
}

// FirstBuffers returns a model's buffers of step 0.
func FirstBuffers(m model.Buffered) (buffers []tensor.Tensor) {
	for _, buffer := range m.Buffers() {
		buffers = append(buffers, tensor.New(buffer.Info))
	}
	m.InitBuffers(buffers)
	return buffers
}
