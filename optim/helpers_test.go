package optim_test

import (
	"math"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/optim/internal/trial"
	"github.com/lockstep/lockstep/tensor"
)

// parse reads keys as a job file spells them.
func parse(t testing.TB, text string) (optim.Config, error) {
	t.Helper()
	var plain any
	if err := yaml.Unmarshal([]byte("{"+text+"}"), &plain); err != nil {
		t.Fatal(err)
	}
	var c optim.Config
	if err := option.Decode(plain, &c); err != nil {
		return c, err
	}
	return c.Canonical()
}

func config(t testing.TB, text string) optim.Config {
	t.Helper()
	c, err := parse(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// vectorJob has one tensor of n weights.
func vectorJob(n int) optim.Job {
	return optim.Job{Parameters: []tensor.Info{{Name: "w", Type: tensor.Float32, Shape: []int{n}}}, Curvature: true, SameObjective: true}
}

func start(t testing.TB, c optim.Config, job optim.Job, weights []float32) *trial.Run {
	t.Helper()
	run, err := trial.Start(c, job, weights)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func steps(t testing.TB, run *trial.Run, objective optim.Objective, n int) {
	if err := run.Steps(objective, n); err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

// slope is an objective with the same gradient in every element, everywhere.
func slope(element float64) *trial.Function {
	return &trial.Function{Value: func(gradient, _ []float64) float64 {
		for i := range gradient {
			gradient[i] = element
		}
		return 1
	}}
}

// distance returns the largest difference between two elements, or NaN.
func distance(got []float32, want []float64) float64 {
	largest := 0.0
	for i := range want {
		largest = max(largest, math.Abs(float64(got[i])-want[i]))
	}
	return largest
}
