package train

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate"
	"gonum.org/v1/gonum/stat"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// plainMetrics evaluates one row at a time, with the labels as the file has them.
func plainMetrics(w *worker, rows int) map[string]float64 {
	schema, n := w.parts.Data.Schema, float64(rows)
	lines := strings.Split(string(table(rows, 2)), "\n")
	column := slices.Index(strings.Split(lines[0], ","), schema.Label)
	metrics := map[string]float64{}
	var scores []float64
	var positive []bool
	for row := range rows {
		outputs := make([]float32, w.parts.Model.Outputs())
		loss := must(w.parts.Model.Evaluate(w.weights(), w.parts.Data.Eval, []int{row}, outputs))
		metrics["loss"] += loss.Sum / loss.Weight / n
		label := strings.Split(lines[row+1], ",")[column]
		if schema.Task == data.Regression {
			metrics["rmse"] = math.Hypot(metrics["rmse"], (schema.Unscale(outputs[0])-must(strconv.ParseFloat(label, 64)))/math.Sqrt(n))
			continue
		}
		if outputs[slices.Index(schema.Classes, label)] == slices.Max(outputs) {
			metrics["accuracy"] += 1 / n
		}
		scores, positive = append(scores, float64(outputs[1]-outputs[0])), append(positive, label == schema.Classes[1])
	}
	if len(schema.Classes) == 2 {
		stat.SortWeightedLabeled(scores, positive, nil)
		truePositives, falsePositives, _ := stat.ROC(nil, scores, positive, nil)
		metrics["auc"] = integrate.Trapezoidal(falsePositives, truePositives)
	}
	return metrics
}

func TestMetricsMatchAPlainLoop(t *testing.T) {
	// Color alone gives three distinct scores, so most pairs are ties.
	ties := slices.Concat(twoClasses, predicting("side", "kind, price, a, b, c, d"))
	for name, sets := range map[string][]string{"three classes": nil, "two classes": twoClasses, "ties": ties, "regression": regression} {
		// Fewer rows than shards; and several slices in a shard, with scores in several blocks.
		for _, rows := range []int{5, 40_009} {
			if rows > 5 && name != "two classes" {
				rows = 2111
			}
			w := fixtureOf(t, rows, append(slices.Clone(sets), "steps=4")).finish(3)
			got, want := w.outcome.Metrics, plainMetrics(w, rows)
			for key := range want {
				if len(got) != len(want) || !(math.Abs(got[key]-want[key]) <= 1e-6*want[key]) {
					t.Errorf("%s, %d rows: got %v, want %v", name, rows, got, want)
				}
			}
		}
	}
}

func TestEvaluationFollowsEachEpochAndTheLastStep(t *testing.T) {
	var got [][2]int64
	for _, e := range newFixture(t, "steps=12").finish(1).evaluations {
		got = append(got, [2]int64{e.Step, e.Epoch})
	}
	if want := [][2]int64{{5, 1}, {10, 2}, {12, 3}}; !slices.Equal(got, want) {
		t.Errorf("evaluated at (step, epoch) %v, want %v", got, want)
	}
}

func exported(snapshot []byte) []byte {
	var all []byte
	for _, weights := range must(checkpoint.Weights(snapshot)) {
		all = append(all, weights.Bytes...)
	}
	return all
}

func TestEarlyStopExportsTheBestWeights(t *testing.T) {
	plain := newFixture(t, append(slices.Clone(overfitting), "early_stop=null")...)
	reference, snapshots := plain.history()
	var losses []float64
	best := 0
	for _, e := range reference.evaluations {
		losses = append(losses, e.Metrics["loss"])
		if best = floats.MinIdx(losses); len(losses)-1-best == 3 {
			break
		}
	}
	bestStep := int64(best+1) * stepsPerEpoch
	if best == 0 || len(losses) == len(reference.evaluations) {
		t.Fatalf("these losses do not test early stopping: %v", losses)
	}

	for steps, wantStep := range map[int64]int64{200: bestStep + 3*stepsPerEpoch, bestStep: bestStep} {
		f := newFixture(t, append(slices.Clone(overfitting), "steps="+strconv.FormatInt(steps, 10))...)
		w := f.finish(2)
		if w.State().Step != wantStep || (w.outcome.Reason != "") != (wantStep < steps) || w.outcome.Metrics["loss"] != losses[best] {
			t.Errorf("ended with %s; want step %d and the loss %v", w.result(), wantStep, losses[best])
		}
		if !bytes.Equal(exported(w.snapshot()), exported(snapshots[bestStep])) {
			t.Errorf("a job of %d steps does not export the weights of step %d", steps, bestStep)
		}
		healed := f.workers(1)[0]
		healed.restore(w.snapshot())
		if !bytes.Equal(healed.snapshot(), w.snapshot()) {
			t.Errorf("a job of %d steps: a worker that saw no evaluation writes another checkpoint", steps)
		}
	}
}

func TestMinDeltaIgnoresSmallGains(t *testing.T) {
	w := newFixture(t, "early_stop={patience: 1, min_delta: 10}").finish(1)
	if first, second := w.evaluations[0].Metrics["loss"], w.evaluations[1].Metrics["loss"]; second >= first ||
		w.State().Step != 2*stepsPerEpoch || w.outcome.Metrics["loss"] != first {
		t.Errorf("after the losses %v and %v: %s", first, second, w.result())
	}
}

type overflowingModel struct{ model.Model }

func (overflowingModel) Evaluate([]float32, *data.Set, []int, []float32) (model.Loss, error) {
	return model.Loss{Sum: math.Inf(1), Weight: 1}, nil
}

func TestANonfiniteEvaluationNeverReachesTheHostOrTheState(t *testing.T) {
	overflow := func(p *job.Parts) { p.Model = overflowingModel{p.Model} }
	f := newFixture(t)
	f.adapt = overflow
	workers := f.workers(1)
	f.try(workers, -1)
	wantModelError(t, workers[0].err, stepsPerEpoch, true, "evaluation loss is not finite")

	f = newFixture(t, "nonfinite=skip", "early_stop={patience: 9}")
	f.adapt = overflow
	w := f.finish(1)
	bestLoss, _ := w.State().Get(bestLossName)
	if _, reported := w.outcome.Metrics["loss"]; reported || tensor.Values[float64](bestLoss)[0] != 0 {
		t.Errorf("ended with %s", w.result())
	}
}
