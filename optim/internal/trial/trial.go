// Package trial runs an optimizer on a function, with no model and no ring, for tests.
package trial

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

// Run is an optimizer with its state.
type Run struct {
	Optimizer *optim.Optimizer
	State     tensor.State
	Weights   []float32
}

// Start returns a run at step 0, with its own copy of the weights.
func Start(config optim.Config, job optim.Job, weights []float32) (*Run, error) {
	optimizer, err := optim.New(config, job)
	if err != nil {
		return nil, err
	}
	own := tensor.Of("weights", weights).Clone()
	r := &Run{Optimizer: optimizer, Weights: tensor.Values[float32](own)}
	r.State.Put(own)
	for _, slot := range optimizer.Slots() {
		r.State.Put(tensor.New(slot))
	}
	return r, nil
}

// Steps takes n steps, or fewer if the optimizer converges or fails.
func (r *Run) Steps(objective optim.Objective, n int) error {
	for range n {
		if _, converged := r.Optimizer.Converged(&r.State); converged {
			break
		}
		if _, err := r.Optimizer.Step(context.Background(), &r.State, r.Weights, objective); err != nil {
			return err
		}
		r.State.Step++
	}
	return nil
}

// ErrInjected is the error of the call that Function.FailAt picks.
var ErrInjected = errors.New("injected failure")

// Function is an objective given in float64.
type Function struct {
	// Value returns the loss at x, and adds its gradient to zeros.
	Value func(gradient, x []float64) float64
	// Product adds the Hessian at x times v to zeros.
	Product func(dst, x, v []float64)
	// Calls counts the calls. Call number FailAt fails, the first being 1.
	Calls, FailAt int

	x, v, out []float64
	sum       []float32
}

// rows is the Weight of every Evaluation, so that an optimizer has to divide by it.
const rows = 4

// Gradient implements optim.Objective.
func (f *Function) Gradient(_ context.Context, at []float32) (optim.Evaluation, error) {
	f.begin(at)
	return f.finish(f.Value(f.out, f.x))
}

// HessianVector implements optim.Curvature.
func (f *Function) HessianVector(_ context.Context, at, v []float32) (optim.Evaluation, error) {
	f.begin(at)
	f.v = Widen(f.v, v)
	f.Product(f.out, f.x, f.v)
	return f.finish(0)
}

// Loss returns the loss at the weights, without counting a call.
func (f *Function) Loss(weights []float32) float64 {
	f.begin(weights)
	return f.Value(f.out, f.x)
}

func (f *Function) begin(at []float32) {
	f.x, f.out = Widen(f.x, at), Widen(f.out, at)
	clear(f.out)
}

func (f *Function) finish(loss float64) (optim.Evaluation, error) {
	if f.Calls++; f.Calls == f.FailAt {
		return optim.Evaluation{}, ErrInjected
	}
	f.sum = f.sum[:0]
	for _, g := range f.out {
		f.sum = append(f.sum, float32(rows*g))
	}
	return optim.Evaluation{Loss: rows * loss, Gradient: f.sum, Weight: rows}, nil
}

// Widen returns x in float64, reusing buffer.
func Widen(buffer []float64, x []float32) []float64 {
	buffer = buffer[:0]
	for _, value := range x {
		buffer = append(buffer, float64(value))
	}
	return buffer
}
