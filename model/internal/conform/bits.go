package conform

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor/vec"
)

func repeats(s Subject) error {
	initial := func() []float32 {
		weights := make([]float32, len(s.Weights))
		must(s.Build(1)).Init(weights)
		return weights
	}
	if err := Differs(initial(), initial()); err != nil {
		return fmt.Errorf("two models start from other weights (%w): draw them from the seed alone", err)
	}
	for _, batch := range s.Batches {
		if err := s.fresh(batch).differs(s.fresh(batch)); err != nil {
			return fmt.Errorf("two models give other bits for one batch (%w): use no global, clock, map order or math/rand", err)
		}
	}
	return nil
}

func leavesTheWeightsAlone(s Subject) error {
	m, before := must(s.Build(1)), s.Weights
	s.Weights = slices.Clone(before)
	s.sum(m, s.Small)
	s.evaluate(m, slices.Concat(s.Small.Shards...))
	if err := Differs(s.Weights, before); err != nil {
		return fmt.Errorf("the model wrote to its weights (%w): only the optimizer may", err)
	}
	return nil
}

// forgetsEarlierCalls reuses the weights' memory for other values, as a step or a healing does.
func forgetsEarlierCalls(s Subject) error {
	used, weights := must(s.Build(1)), s.Weights
	s.Weights = slices.Clone(weights)
	for i, batch := range s.Batches {
		want := s.fresh(batch)
		vec.Scale(s.Weights, 0.5)
		earlier := s.Batches[(i+1)%len(s.Batches)]
		earlier.Step++
		s.sum(used, earlier)
		s.evaluate(used, slices.Concat(s.Small.Shards...))
		copy(s.Weights, weights)
		if err := s.sum(used, batch).differs(want); err != nil {
			return fmt.Errorf("a model that has been used gives other bits than a new one (%w): keep nothing between calls", err)
		}
	}
	return nil
}

func sameBitsOnAnyRing(s Subject) error {
	defer kernel.Use(kernel.Active())()
	for _, batch := range s.Batches {
		want := s.fresh(batch)
		for _, level := range kernel.Available() {
			kernel.Use(level)
			for i, threads := range []int{1, 3} {
				m, block := must(s.Build(threads)), len(want.values)/[]int{23, 2}[i]+1
				for _, perWorker := range []int{1, 2, 3, len(batch.Shards)} {
					values, losses := Sum(m, s.Weights, batch, perWorker, block)
					if err := (result{values, losses}).differs(want); err != nil {
						return fmt.Errorf("with %d shards a worker, %d threads and %v kernels, %w: a shard's bits must depend on nothing but its own rows", perWorker, threads, level, err)
					}
				}
			}
		}
	}
	return nil
}

func emptyShardsAddNothing(s Subject) error {
	m, tried := must(s.Build(2)), false
	for _, batch := range s.Batches {
		whole := s.sum(m, batch)
		for i, rows := range batch.Shards {
			if len(rows) > 0 {
				continue
			}
			alone := batch
			alone.Shards, alone.First, tried = batch.Shards[i:i+1], i, true
			got := s.sum(m, alone)
			got.values, got.losses = got.values[:len(s.Weights)], append(got.losses, whole.losses[i])
			if err := got.differs(result{make([]float32, len(s.Weights)), make([]model.Loss, 2)}); err != nil {
				return fmt.Errorf("for a shard with no rows, %w", err)
			}
		}
	}
	if !tried {
		return errors.New("no batch has an empty shard to try")
	}
	return nil
}

// mayVary reports whether training may give the rows another loss than evaluation, or than another step.
func (s Subject) mayVary(m model.Model) bool {
	random, ok := m.(model.Random)
	return ok && random.IsRandom() || len(model.Buffers(m)) > 0 || s.Augmented
}

func declaresItsRandomness(s Subject) error {
	if s.mayVary(must(s.Build(1))) {
		return nil
	}
	later := s.Small
	later.Step++
	if err := s.fresh(later).differs(s.fresh(s.Small)); err != nil {
		return fmt.Errorf("the same rows give other bits in another step (%w): say so with IsRandom, or optimizers will reuse a stale gradient", err)
	}
	return nil
}

func (s Subject) evaluate(m model.Model, rows []int) result {
	outputs := slices.Repeat([]float32{float32(math.NaN())}, len(rows)*m.Outputs())
	return result{outputs, []model.Loss{must(m.Evaluate(s.Weights, s.Small.Set, rows, outputs))}}
}

func evaluatesEachRowAlone(s Subject) error {
	m, rows := must(s.Build(1)), slices.Concat(s.Small.Shards...)
	together := s.evaluate(m, rows)
	if !vec.AllFinite(together.values) {
		return errors.New("an output is not finite, or was not filled")
	}
	for i, row := range slices.Backward(rows) {
		if err := Differs(s.evaluate(m, []int{row}).values, together.values[i*m.Outputs():]); err != nil {
			return fmt.Errorf("row %d has other outputs alone than among others (%w)", row, err)
		}
	}
	if _, firstOrder := m.(model.FirstOrder); firstOrder || s.mayVary(m) {
		return nil
	}
	evaluated, trained := together.losses[0], Total(s.sum(m, s.Small).losses)
	if got, want := evaluated.Sum/evaluated.Weight, trained.Sum/trained.Weight; !(math.Abs(got-want) <= 1e-5*max(1, math.Abs(want))) {
		return fmt.Errorf("the same rows have the mean loss %v in evaluation and %v in training: return sums over the rows from both", got, want)
	}
	return nil
}
