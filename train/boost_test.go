package train

import (
	"slices"
	"testing"
)

var (
	boostJob = []string{"model={name: boost, max_depth: 4, subsample: 0.8, colsample_bytree: 0.7}", "optimizer=null", "batch=null", "epochs=6"}
	// With so few cells the workers sum histograms, where the other jobs divide the columns.
	boostByRows = slices.Concat(boostJob, regression[:2], []string{"model={name: boost, loss: mse, max_depth: 2, max_bin: 6, alpha: 5}"})
	boostEarly  = slices.Concat(boostJob, twoClasses[:2], []string{"model.eta=0.9", "epochs=40", "early_stop={patience: 2}"})
)

func init() {
	variants["boost"], variants["boost, by rows"], variants["boost, early stop"] = boostJob, boostByRows, boostEarly
	variants["boost, class weights"] = append(slices.Clone(boostJob), "model.class_weight=balanced")
}

func TestBoostingSurvivesAbortsAndRestores(t *testing.T) {
	if newFixture(t, boostEarly...).finish(1).outcome.Reason == "" {
		t.Error("the job did not stop early")
	}
	for _, sets := range [][]string{boostJob, boostByRows, boostEarly} {
		f := newFixture(t, sets...)
		failEachSum(t, f)
		restoreEachStep(f)
	}
}
