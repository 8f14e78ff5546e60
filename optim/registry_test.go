package optim_test

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/optim/internal/trial"
	"github.com/lockstep/lockstep/optim/optimtest"
)

// variants take the paths that the defaults do not.
var variants = []string{
	"name: sgd, momentum: 0.9, nesterov: true, weight_decay: 0.001",
	"name: adam, amsgrad: true, weight_decay: 0.001",
	"name: rmsprop, centered: true, momentum: 0.5",
	"name: momentum, bias_correction: true",
	"name: muon, nesterov: false, adjust_lr_fn: match_rms_adamw, weight_decay: 0",
	"name: lbfgs, history_size: 2",
}

func everyOptimizer() []string {
	var list []string
	for _, name := range optim.Names() {
		list = append(list, "name: "+name)
	}
	return append(list, variants...)
}

func TestEveryOptimizerConforms(t *testing.T) {
	for _, options := range everyOptimizer() {
		c := config(t, "optimizer: {"+options+"}")
		t.Run(options, func(t *testing.T) { optimtest.Run(t, c.Name(), c.Optimizer) })
	}
}

func TestEveryEntryIsDescribed(t *testing.T) {
	for _, entry := range append(optim.List(), optim.ListSchedules()...) {
		if entry.Summary == "" || len(entry.Options) == 0 {
			t.Errorf("%s lacks a summary or options", entry.Name)
		}
		for _, o := range entry.Options {
			if o.Help == "" || o.Default == nil {
				t.Errorf("%s.%s lacks help or a default", entry.Name, o.Key)
			}
		}
	}
}

var record = flag.Bool("record", false, "rewrite testdata/digests.json")

// TestGoldenDigests is also run with GOAMD64=v3 and on arm64, where the compiler fuses multiplies with adds.
func TestGoldenDigests(t *testing.T) {
	var jobs []string
	for _, options := range everyOptimizer() {
		jobs = append(jobs, "optimizer: {"+options+"}", "optimizer: {"+options+"}, penalty: {l1: 0.03, l2: 0.07}, no_decay: [bias]")
	}
	for _, entry := range optim.ListSchedules() {
		jobs = append(jobs, "schedule: {name: "+entry.Name+", warmup: 3}, clip: {norm: 0.7, value: 0.2}")
	}
	got := map[string]string{}
	for _, text := range jobs {
		job, weights, bowl := trial.Bowl(7)
		run := start(t, config(t, text), job, weights)
		steps(t, run, bowl, 30)
		got[text] = run.State.Digest()
	}

	const path = "testdata/digests.json"
	if *record {
		text, _ := json.MarshalIndent(got, "", "  ")
		if err := os.WriteFile(path, append(text, '\n'), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	var want map[string]string
	readJSON(t, path, &want)
	for _, text := range jobs {
		if got[text] != want[text] {
			t.Errorf("%s gives %s, want %q; if that is meant, run with -record, and raise tensor.Numerics if the job is not new", text, got[text], want[text])
		}
	}
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}
