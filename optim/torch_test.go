package optim_test

import (
	"math"
	"testing"

	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/optim/internal/trial"
	"github.com/lockstep/lockstep/tensor"
)

// TestFollowsPyTorch replays the gradients that testdata/golden.py fed to torch.optim.
func TestFollowsPyTorch(t *testing.T) {
	var golden struct {
		Start      []float32
		Scales     []float64
		Numerators [][]float64
		Cases      []struct {
			Job     optim.Config
			Weights map[int][]float64 // by step
		}
	}
	readJSON(t, "testdata/golden.json", &golden)
	job := optim.Job{Steps: int64(len(golden.Numerators)), Parameters: []tensor.Info{
		{Name: "0.weight", Type: tensor.Float32, Shape: []int{2, 3}}, {Name: "0.bias", Type: tensor.Float32, Shape: []int{3}},
	}}
	worst, compared := 0.0, 0
	for _, c := range golden.Cases {
		run := start(t, c.Job, job, golden.Start)
		recorded := &trial.Function{Value: func(gradient, _ []float64) float64 {
			for i := range gradient {
				gradient[i] = golden.Numerators[run.State.Step][i] * golden.Scales[i]
			}
			return 0
		}}
		for step := 1; step <= int(job.Steps); step++ {
			steps(t, run, recorded, 1)
			for i, want := range c.Weights[step] {
				// Roundings add up like a random walk.
				miss := math.Abs(float64(run.Weights[i])-want) / max(1, math.Abs(want))
				if within := miss <= 2*0x1p-23*math.Sqrt(float64(step)); !within {
					t.Errorf("%+v: weight %d is %v after step %d, want %v", c.Job, i, run.Weights[i], step, want)
				}
				worst, compared = max(worst, miss), compared+1
			}
		}
	}
	if compared == 0 {
		t.Error("the golden file holds no weights")
	}
	t.Logf("%d jobs differ from PyTorch by at most %.2g", len(golden.Cases), worst)
}
