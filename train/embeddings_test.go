package train

import (
	"fmt"
	"math"
	"slices"
	"testing"
)

var embeddingsJob = []string{
	"data.train={table: train.csv, label: side, ignore: [kind, price], categorical: [a]}",
	"data.eval={table: eval.csv, label: side, ignore: [kind, price], categorical: [a]}",
	"model.embeddings={dim: 3, l2: 0.2}", "model.layers.4.dense=1", "model.loss=binary_cross_entropy",
}

func init() {
	variants["embeddings"] = slices.Concat(embeddingsJob, []string{"model.class_weight={s1: 2.5}"})
	variants["embeddings, line search"] = slices.Concat(embeddingsJob, []string{"optimizer=lbfgs", "batch=full"})
	variants["huber"] = slices.Concat(regression, []string{"model.loss=huber", "model.delta=0.3"})
	variants["balanced and smoothed"] = []string{"model.class_weight=balanced", "model.label_smoothing=0.1"}
}

func TestEmbeddingsSurviveAbortsAndRestores(t *testing.T) {
	failEachSum(t, newFixture(t, variants["embeddings, line search"]...))
	restoreEachStep(newFixture(t, variants["embeddings"]...))
}

func TestRegularizingRareIDsLowersTheHeldOutLoss(t *testing.T) {
	heldOut := func(sets ...string) (last, best float64) {
		w := seal(t, "../examples/clicks.yaml", sets...).finish(1)
		best = math.Inf(1)
		for _, e := range w.evaluations {
			best = min(best, e.Metrics["loss"])
		}
		t.Logf("%v: at best %.4f, and at last %v", sets, best, w.outcome.Metrics)
		return w.outcome.Metrics["loss"], best
	}
	for seed := 1; seed <= 3; seed++ {
		regularized, _ := heldOut(fmt.Sprint("seed=", seed))
		last, best := heldOut(fmt.Sprint("seed=", seed), "model.embeddings.l2=0")
		if !(regularized < last-0.1 && regularized < best+0.005) {
			t.Errorf("seed %d: the loss is %v, against %v with no penalty, and %v at its best epoch", seed, regularized, last, best)
		}
	}
}

// Gradient descent on one logit is that on two, at twice the rate, if all start at zero.
func TestOneLogitIsScoredLikeTwo(t *testing.T) {
	metrics := func(sets ...string) map[string]float64 {
		f := newFixture(t, slices.Concat(twoClasses, sets)...)
		workers := f.workers(1)
		clear(workers[0].weights())
		return f.run(workers, -1).outcome.Metrics
	}
	two := metrics("model.layers=[{dense: 2}]", "optimizer={name: sgd, lr: 0.1}")
	one := metrics("model.layers=[{dense: 1}]", "optimizer={name: sgd, lr: 0.2}", "model.loss=binary_cross_entropy")
	for _, name := range []string{"loss", "accuracy", "auc"} {
		if !(math.Abs(one[name]-two[name]) < 1e-6 && one[name] > 0) {
			t.Errorf("one logit gives %v, and two give %v", one, two)
		}
	}
}
