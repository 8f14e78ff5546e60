package train

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

var errNonfiniteEvaluation = fmt.Errorf("the evaluation loss is %w: lower optimizer.lr, add clip, or look for extreme values in the evaluation data", optim.ErrNonfinite)

// The sums of one shard's evaluation. Counts are exact in a float64.
const (
	lossSum = iota
	lossWeight
	correctRows
	squaredError
	evalSums
)

func (t *Trainer) evaluateAndReport(ctx context.Context, host Host) (map[string]float64, error) {
	start := time.Now()
	metrics, err := t.evaluate(ctx, &t.ring, modelPrefix)
	if err != nil {
		return nil, err
	}
	if _, finite := metrics["loss"]; !finite && t.parts.Spec.Nonfinite != "skip" {
		return nil, errNonfiniteEvaluation
	}
	epoch := (t.state.Step-1)/t.parts.Spec.StepsPerEpoch + 1
	host.Evaluated(Evaluation{Step: t.state.Step, Epoch: epoch, Metrics: maps.Clone(metrics), Took: time.Since(start)})
	return metrics, nil
}

// evaluate returns the finite metrics of the weights under prefix. Each shard takes
// a fixed part of the rows, so the bits do not depend on the ring.
func (t *Trainer) evaluate(ctx context.Context, ring tensor.Summer, prefix string) (map[string]float64, error) {
	held, total := ring.Shards()
	e := newEvaluator(t.parts, t.method.predictor(t.state, prefix), held, total)
	terms := make([][]float64, held.Len())
	for i := range terms {
		terms[i] = make([]float64, evalSums)
		for from, to := e.firstRow(i), e.firstRow(i+1); from < to; from += job.EvalRows {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if err := e.add(terms[i], from, min(from+job.EvalRows, to)); err != nil {
				return nil, err
			}
		}
	}
	sum := tensor.Vector{Float32: make([]float32, len(e.scores)), Float64: make([]float64, evalSums)}
	if err := ring.Sum(ctx, t.state.Step, sum, tensor.Terms{Float32: e, Float64: terms}); err != nil {
		return nil, err
	}
	return e.metrics(sum.Float64, sum.Float32), nil
}

// evaluator is one worker's part of one evaluation.
type evaluator struct {
	schema  *data.Schema
	set     *data.Set
	predict predictor
	held    tensor.Run
	shards  int
	width   int // outputs in a row

	// scores has, for two classes, a place for each row of the set: how much the model favors the second.
	scores []float32

	// One slice of rows.
	rows    []int
	outputs []float32
	classes []int32
	targets []float32
}

func newEvaluator(parts *job.Parts, predict predictor, held tensor.Run, shards int) *evaluator {
	e := &evaluator{schema: parts.Data.Schema, set: parts.Data.Eval, predict: predict, held: held, shards: shards, width: parts.Model.Outputs()}
	rows := min(job.EvalRows, e.set.Rows())
	e.outputs, e.classes, e.targets = make([]float32, rows*e.width), make([]int32, rows), make([]float32, rows*e.schema.Targets)
	if len(e.schema.Classes) == 2 {
		e.scores = make([]float32, e.set.Rows())
	}
	return e
}

// firstRow returns where a shard's rows start, counting shards from the first that is held.
func (e *evaluator) firstRow(shard int) int { return e.set.Rows() * (e.held.From + shard) / e.shards }

func (e *evaluator) selectRows(from, to int) {
	e.rows = e.rows[:0]
	for row := from; row < to; row++ {
		e.rows = append(e.rows, row)
	}
}

// add adds the rows from up to to into sums.
func (e *evaluator) add(sums []float64, from, to int) error {
	e.selectRows(from, to)
	outputs := e.outputs[:len(e.rows)*e.width]
	loss, err := e.predict(e.set, e.rows, outputs)
	if err != nil {
		return err
	}
	sums[lossSum] += loss.Sum
	sums[lossWeight] += loss.Weight

	if e.schema.Task == data.Regression {
		e.set.Targets(e.targets, e.rows)
		for i, output := range outputs {
			miss := float64(output) - float64(e.targets[i])
			sums[squaredError] += float64(miss * miss)
		}
		return nil
	}
	e.set.Classes(e.classes, e.rows)
	for i, row := range e.rows {
		logits := outputs[i*e.width : (i+1)*e.width]
		if slices.Index(logits, slices.Max(logits)) == int(e.classes[i]) {
			sums[correctRows]++
		}
		if e.scores != nil {
			e.scores[row] = logits[1] - logits[0]
		}
	}
	return nil
}

// Fold implements tensor.Folder. A shard's term is its own rows' scores among zeros, so the sum gathers all of them.
func (e *evaluator) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	if first {
		clear(sum)
	}
	if from, to := max(e.firstRow(shards.From), offset), min(e.firstRow(shards.To), offset+len(sum)); from < to {
		copy(sum[from-offset:], e.scores[from:to])
	}
}

func (e *evaluator) metrics(sums []float64, scores []float32) map[string]float64 {
	rows := float64(e.set.Rows())
	metrics := map[string]float64{"loss": sums[lossSum] / sums[lossWeight]}
	if e.schema.Task == data.Regression {
		metrics["rmse"] = math.Sqrt(sums[squaredError]/(rows*float64(e.width))) * e.schema.LabelScale
	} else {
		metrics["accuracy"] = sums[correctRows] / rows
	}
	if len(scores) > 0 {
		metrics["auc"] = e.auc(scores)
	}
	maps.DeleteFunc(metrics, func(_ string, value float64) bool { return math.IsNaN(value) || math.IsInf(value, 0) })
	return metrics
}

// auc returns the chance that a row of the second class scores above one of the
// first, a tie counting half. It is NaN if the rows have only one class.
// It counts pairs in integers, so it is exact and the same on every processor.
func (e *evaluator) auc(scores []float32) float64 {
	var byClass [2][]float32
	for from := 0; from < len(scores); from += job.EvalRows {
		e.selectRows(from, min(from+job.EvalRows, len(scores)))
		e.set.Classes(e.classes, e.rows)
		for i, row := range e.rows {
			byClass[e.classes[i]] = append(byClass[e.classes[i]], scores[row])
		}
	}
	first, second := byClass[0], byClass[1]
	slices.Sort(first)
	slices.Sort(second)
	var below, notAbove, halves int
	for _, score := range second {
		for below < len(first) && first[below] < score {
			below++
		}
		for notAbove < len(first) && first[notAbove] <= score {
			notAbove++
		}
		halves += below + notAbove
	}
	return float64(halves) / (2 * float64(len(first)) * float64(len(second)))
}
