package trial

import (
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

// Bowl returns a job with a wide matrix of so many columns, a bias and a tall
// matrix; their initial weights; and a convex loss whose least value is 0. The
// loss is not quadratic, couples neighbors, and has the same bits on every processor.
func Bowl(columns int) (optim.Job, []float32, *Function) {
	job := optim.Job{Steps: 2000, Curvature: true, SameObjective: true, Parameters: []tensor.Info{
		{Name: "0.weight", Type: tensor.Float32, Shape: []int{3, columns}},
		{Name: "0.bias", Type: tensor.Float32, Shape: []int{3}},
		{Name: "2.weight", Type: tensor.Float32, Shape: []int{5, 3}},
	}}
	n := tensor.TotalLen(job.Parameters)
	weights, bottom := make([]float32, n), make([]float32, n)
	random.New(1, "start").Uniform(weights, -0.5, 0.5)
	random.New(1, "bottom").Uniform(bottom, -0.5, 0.5)

	// Each term is u^2/2 + u^4/4, where u mixes the errors of two neighbors.
	mix := func(x []float64, i int) float64 { return x[i] + x[(i+1)%n]/2 }
	spread := func(dst []float64, i int, share float64) {
		dst[i] += share
		dst[(i+1)%n] += share / 2
	}
	target := Widen(nil, bottom)
	return job, weights, &Function{
		Value: func(gradient, x []float64) (loss float64) {
			for i := range x {
				u := mix(x, i) - mix(target, i)
				square := float64(u * u)
				loss += float64(square * (0.5 + square/4))
				spread(gradient, i, float64(u*(1+square)))
			}
			return loss
		},
		Product: func(dst, x, v []float64) {
			for i := range x {
				u := mix(x, i) - mix(target, i)
				spread(dst, i, float64((1+float64(3*u*u))*mix(v, i)))
			}
		},
	}
}
