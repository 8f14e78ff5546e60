package train

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/lockstep/lockstep/internal/metrics"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

func (t *Trainer) evaluateAndReport(ctx context.Context, host Host) (map[string]float64, error) {
	start := time.Now()
	metrics, err := t.evaluate(ctx, &t.ring, t.learned.weights)
	if err != nil {
		return nil, err
	}
	if _, finite := metrics["loss"]; !finite && t.parts.Spec.Nonfinite != "skip" {
		return nil, fmt.Errorf("the evaluation loss is %w: %s, or look for extreme values in the evaluation data", optim.ErrNonfinite, t.method.cure())
	}
	epoch := (t.state.Step-1)/t.parts.Spec.StepsPerEpoch + 1
	host.Evaluated(Evaluation{Step: t.state.Step, Epoch: epoch, Metrics: maps.Clone(metrics), Took: time.Since(start)})
	return metrics, nil
}

// evaluate returns the finite metrics of the weights, with the buffers that the model has in use.
// Each shard takes a fixed part of the rows, so the bits do not depend on the ring.
func (t *Trainer) evaluate(ctx context.Context, ring tensor.Summer, weights []float32) (map[string]float64, error) {
	set, meter := t.parts.Data.Eval, metrics.NewMeter(t.parts.Model, weights, t.parts.Data.Schema)
	held, total := ring.Shards()
	var scores model.Gathered
	for shard := held.From; shard <= held.To; shard++ {
		scores.Bounds = append(scores.Bounds, set.Rows()*shard/total)
	}
	if meter.Ranks() {
		scores.Values = make([]float32, set.Rows())
	}

	var rows []int
	var guesses []metrics.Guess
	terms := make([][]float64, held.Len())
	for i := range terms {
		terms[i] = meter.NewSums()
		for from, to := scores.Bounds[i], scores.Bounds[i+1]; from < to; from += job.EvalRows {
			err := ctx.Err()
			if err == nil {
				rows = rowRange(rows, from, min(from+job.EvalRows, to))
				guesses, err = meter.Add(terms[i], guesses[:0], set, rows)
			}
			if err != nil {
				return nil, err
			}
			if meter.Ranks() {
				for j, guess := range guesses {
					scores.Values[from+j] = guess.Score
				}
			}
		}
	}
	sum := tensor.Vector{Float32: make([]float32, len(scores.Values)), Float64: meter.NewSums()}
	if err := ring.Sum(ctx, t.state.Step, sum, tensor.Terms{Float32: &scores, Float64: terms}); err != nil {
		return nil, err
	}
	return meter.Metrics(sum.Float64, t.byClass(sum.Float32)), nil
}

// byClass sorts one score for each row of the evaluation data by the row's class, of two.
func (t *Trainer) byClass(scores []float32) (sorted [2][]float32) {
	var rows []int
	var classes [job.EvalRows]int32
	for from := 0; from < len(scores); from += job.EvalRows {
		rows = rowRange(rows, from, min(from+job.EvalRows, len(scores)))
		t.parts.Data.Eval.Classes(classes[:], rows)
		for i, row := range rows {
			sorted[classes[i]] = append(sorted[classes[i]], scores[row])
		}
	}
	return sorted
}

// rowRange writes the rows from up to to over dst.
func rowRange(dst []int, from, to int) []int {
	dst = dst[:0]
	for row := from; row < to; row++ {
		dst = append(dst, row)
	}
	return dst
}
