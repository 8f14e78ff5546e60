package optim_test

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/optim/internal/trial"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got the error %v, want one with %q", err, phrase)
		}
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	job, _, _ := trial.Bowl(7)
	for keys, want := range map[string][]string{
		"optimizer: {name: admw}":                         {"optimizer.name", `did you mean "adamw"`},
		"optimizer: {name: sgd, momentun: 0.9}":           {"optimizer.momentun", `did you mean "momentum"`},
		"optimizer: {betas: [0.9, 1]}":                    {"optimizer.betas[1]", "[0,1)"},
		"optimizer: {lr: -1}":                             {"optimizer.lr", "[0,inf)"},
		"optimizer: {name: sgd, nesterov: true}":          {"optimizer.nesterov", "momentum above 0"},
		"schedule: {name: cosin}":                         {"schedule.name", `did you mean "cosine"`},
		"schedule: {name: cosine, min_lr: 0.1}":           {"schedule.min_lr", "above optimizer.lr"},
		"clip: {norm: 0}":                                 {"clip.norm", "(0,inf)"},
		"nonfinite: skp":                                  {"nonfinite", `did you mean "skip"`},
		"optimizer: {name: lbfgs}, clip: {norm: 1}":       {"clip: lbfgs", "remove clip"},
		"optimizer: {name: bfgs}, schedule: {warmup: 10}": {"schedule: bfgs", "remove schedule"},
		"no_decay: [bias, '*.norm']":                      {"no_decay[", "matches no tensor", "0.weight, 0.bias, 2.weight"},
		"no_decay: ['[']":                                 {"no_decay[0]", "not a pattern"},
	} {
		c, err := parse(t, keys)
		if err == nil {
			_, err = optim.New(c, job)
		}
		wantError(t, err, want...)
	}
}

func TestEqualJobsHaveOneCanonicalForm(t *testing.T) {
	want := config(t, "optimizer: {name: adam, lr: 0.001, weight_decay: 0}, schedule: {name: constant}, nonfinite: fail, no_decay: []")
	if got := config(t, ""); !reflect.DeepEqual(got, want) {
		t.Errorf("no keys mean %+v, want %+v", got, want)
	}
	for _, options := range everyOptimizer() {
		sealed, _ := json.Marshal(config(t, "optimizer: {"+options+"}"))
		var read optim.Config
		if err := json.Unmarshal(sealed, &read); err != nil {
			t.Fatal(err)
		}
		read, err := read.Canonical()
		if again, _ := json.Marshal(read); string(again) != string(sealed) {
			t.Errorf("%s is read back as %s (%v)", sealed, again, err)
		}
	}
}

func TestASkippedStepCountsForNothing(t *testing.T) {
	for _, name := range optim.Names() {
		job, weights, bowl := trial.Bowl(7)
		job.SameObjective = false
		keys := config(t, "nonfinite: skip, optimizer: {name: "+name+"}")
		want, got := start(t, keys, job, weights), start(t, keys, job, weights)
		steps(t, want, bowl, 4)
		steps(t, got, bowl, 2)
		for _, broken := range []*trial.Function{slope(math.NaN()), {Value: func(_, _ []float64) float64 { return math.Inf(1) }}} {
			if result, err := got.Optimizer.Step(t.Context(), &got.State, got.Weights, broken); err != nil || !result.Skipped {
				t.Errorf("%s: %+v, %v", name, result, err)
			}
		}
		steps(t, got, bowl, 2)
		if got.State.Digest() != want.State.Digest() {
			t.Errorf("%s: the skipped steps left a trace", name)
		}
	}
}

func TestANonfiniteGradientNamesACure(t *testing.T) {
	run := start(t, optim.Config{}, vectorJob(3), []float32{1, 2, 3})
	wantError(t, run.Steps(slope(math.NaN()), 1), "not finite", "lower optimizer.lr (now 0.001)", "nonfinite: skip")
}

func TestAnUpdateThatOverflowsFailsForGoodAndStoresOnlyNumbers(t *testing.T) {
	for _, entry := range optim.List() {
		if entry.Searches {
			continue
		}
		job, weights, bowl := trial.Bowl(7)
		run := start(t, config(t, "nonfinite: skip, optimizer: {name: "+entry.Name+", lr: 1.0e+60}"), job, weights)
		for range 2 {
			if err := run.Steps(bowl, 1); !errors.Is(err, optim.ErrNonfinite) {
				t.Errorf("%s: got %v", entry.Name, err)
			}
		}
		for _, slot := range run.State.Tensors() {
			if slot.Type == tensor.Float32 && !vec.AllFinite(tensor.Values[float32](slot)) {
				t.Errorf("%s: %s is not finite", entry.Name, slot.Name)
			}
		}
	}
}

func TestDecayingMomentsNeverTurnDenormal(t *testing.T) {
	for _, options := range everyOptimizer() {
		job, weights, _ := trial.Bowl(1)
		job.Curvature = false
		run, err := trial.Start(config(t, "optimizer: {"+options+"}"), job, weights)
		if err != nil { // it needs curvature, and has no moments
			continue
		}
		for _, size := range []float64{1e-19, 1e-30} { // the first leaves tiny squares, and the second tiny means
			steps(t, run, slope(size), 1)
			for range 40 {
				steps(t, run, slope(0), 20)
				for _, slot := range run.State.Tensors() {
					if slot.Type != tensor.Float32 {
						continue
					}
					for _, x := range tensor.Values[float32](slot) {
						if x != 0 && math.Abs(float64(x)) < 0x1p-126 {
							t.Fatalf("%s: %s holds %g", options, slot.Name, x)
						}
					}
				}
			}
		}
	}
}
