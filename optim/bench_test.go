package optim_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// ready hands out a gradient as the ring leaves it, so that only the update is timed.
type ready struct{ evaluation optim.Evaluation }

func (r ready) Gradient(context.Context, []float32) (optim.Evaluation, error) {
	return r.evaluation, nil
}

// BenchmarkStep is Lockstep's side of bench/peers/optimizers.py: one update on one thread.
func BenchmarkStep(b *testing.B) {
	cases := map[string]map[string]any{
		"sgd+momentum": {"name": "sgd", "momentum": 0.9},
		"adam+amsgrad": {"name": "adam", "amsgrad": true},
	}
	for _, entry := range optim.List() {
		if !entry.Searches {
			cases[entry.Name] = map[string]any{"name": entry.Name}
		}
	}
	for _, size := range []int{250_000, 6_000_000} {
		for _, name := range slices.Sorted(maps.Keys(cases)) {
			b.Run(fmt.Sprintf("%d/%s", size, name), func(b *testing.B) { benchmarkStep(b, cases[name], size) })
		}
	}
}

func benchmarkStep(b *testing.B, options map[string]any, size int) {
	var job optim.Job
	for i := range 4 {
		job.Parameters = append(job.Parameters, tensor.Info{Name: fmt.Sprint(i), Type: tensor.Float32, Shape: []int{500, size / 4 / 500}})
	}
	weights, gradient := raw.Make[float32](size), raw.Make[float32](size)
	random.New(1, "weights").Normal(weights, 0, 1)
	random.New(1, "gradient").Normal(gradient, 0, 1)
	run := start(b, optim.Config{Optimizer: options}, job, weights)
	var objective optim.Objective = ready{optim.Evaluation{Loss: 1, Gradient: gradient, Weight: 256, Squares: vec.SumSquares(gradient)}}
	step := func() { steps(b, run, objective, 1) }
	for range 8 { // past RAdam's first steps, which skip its square root
		step()
	}
	b.ReportAllocs()
	least := time.Hour
	for b.Loop() {
		began := time.Now()
		step()
		least = min(least, time.Since(began))
	}
	b.ReportMetric(least.Seconds()*1e3, "min_ms")
}
