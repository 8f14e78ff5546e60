// Package optim holds the optimizers and the learning-rate schedules, one to a
// file, and finds them by their names in a job file.
//
// An optimizer is a struct of options that is either a [Rule], which updates
// the weights one chunk at a time, or a [Searcher], which picks a direction for
// a line search. Neither keeps anything itself: its memory is named slots in the
// job's state, so checkpoints and healing need no code for any one of them.
// [Register] adds one, and package optimtest checks it.
package optim

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/tensor"
)

// Objective is the loss of the step's batch, summed over the whole ring.
type Objective interface {
	Gradient(ctx context.Context, at []float32) (Evaluation, error)
}

// Curvature is an Objective that has exact Hessian-vector products.
type Curvature interface {
	Objective
	// HessianVector is like Gradient, but the Evaluation's Gradient is the Hessian times v.
	HessianVector(ctx context.Context, at, v []float32) (Evaluation, error)
}

// Evaluation is an Objective's value at one point, as sums over the batch.
type Evaluation struct {
	Loss float64
	// Gradient is valid until the Objective's next call. The optimizer may overwrite it.
	Gradient []float32
	// Weight divides both sums.
	Weight float64
	// Squares, if not 0, is roughly the sum of Gradient's squares. It only spares a pass that checks for overflow.
	Squares float64
}

// Job is what an optimizer is built for.
type Job struct {
	Parameters []tensor.Info
	Steps      int64
	// Threads changes speed only, never a result.
	Threads int
	// Curvature says that each step's Objective is a [Curvature].
	Curvature bool
	// SameObjective says that every step has the same Objective, as with a full
	// batch and no random layers. A line search's last gradient then starts the next step.
	SameObjective bool
	// WhyFirstOrder, unless empty, says why the Objective's gradient is not that of its loss.
	WhyFirstOrder string
}

// Result describes a step.
type Result struct {
	// Loss is the mean loss before the update, without penalties.
	Loss float64
	// Skipped says that the loss or gradient was not finite, so nothing changed.
	Skipped bool
}

// ErrNonfinite is wrapped by the error of a step that met a NaN or an infinity.
var ErrNonfinite = errors.New("not finite")

// errGradient is returned by a driver that has changed nothing, so its step can be skipped.
var errGradient = fmt.Errorf("the loss or its gradient is %w", ErrNonfinite)

// driver takes the steps of one kind of Method.
type driver interface {
	slots() []tensor.Info
	scratch() int64
	step(ctx context.Context, state *tensor.State, weights []float32, objective Objective) (loss float64, err error)
}

// Optimizer is a Method with the job's schedule, clipping and penalties around it.
// It is not safe for concurrent use.
type Optimizer struct {
	driver driver
	skip   bool
	cure   string
}

// New checks c against the job and returns its optimizer. It allocates nothing large.
func New(c Config, job Job) (*Optimizer, error) {
	method, schedule, err := c.decode()
	if err != nil {
		return nil, err
	}
	parts, err := layOut(job.Parameters, c.NoDecay)
	if err != nil {
		return nil, err
	}
	job.Threads = max(job.Threads, 1)
	o := &Optimizer{skip: c.Nonfinite == "skip"}
	switch method := method.(type) {
	case Rule:
		o.driver = newRuleDriver(method, schedule, c, job, parts)
		o.cure = fmt.Sprintf("lower optimizer.lr (now %g), add `clip: {norm: 1}` or a warm-up, or look for huge values in the data; "+
			"`nonfinite: skip` passes over such steps", method.Rate())
	case Searcher:
		o.driver, err = newSearchDriver(method, c, job, parts)
		o.cure = "look for huge values in the data or the initial weights"
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

// Slots declares the optimizer's memory. The caller puts it in the state, as zeros.
func (o *Optimizer) Slots() []tensor.Info { return o.driver.slots() }

// Scratch returns the bytes that Step needs beyond the slots.
func (o *Optimizer) Scratch() int64 { return o.driver.scratch() }

// Searches reports whether Step finds its length by a line search.
func (o *Optimizer) Searches() bool {
	_, ok := o.driver.(*searchDriver)
	return ok
}

// NeedsCurvature reports whether Step asks for Hessian-vector products.
func (o *Optimizer) NeedsCurvature() bool {
	search, ok := o.driver.(*searchDriver)
	return ok && search.needs.Curvature
}

// Step updates weights, which are a view of the state, and the slots. It leaves
// state.Step alone, and changes nothing until its last call of the objective has succeeded.
func (o *Optimizer) Step(ctx context.Context, state *tensor.State, weights []float32, objective Objective) (Result, error) {
	loss, err := o.driver.step(ctx, state, weights, objective)
	switch {
	case !errors.Is(err, errGradient):
		return Result{Loss: loss}, err
	case o.skip:
		return Result{Loss: loss, Skipped: true}, nil
	}
	return Result{Loss: loss}, fmt.Errorf("%w (loss %.4g): %s", err, loss, o.cure)
}

// Converged reports whether more steps are of no use, and why. It depends on the state alone.
func (o *Optimizer) Converged(state *tensor.State) (reason string, ok bool) {
	if search, ok := o.driver.(*searchDriver); ok {
		return search.converged(state)
	}
	return "", false
}

// slotPrefix starts the name of every tensor of the optimizer in the state.
const slotPrefix = "optimizer."

func declare(name string, elements tensor.Type, shape ...int) tensor.Info {
	return tensor.Info{Name: slotPrefix + name, Type: elements, Shape: shape}
}

// values finds a slot afresh, as healing may replace the state's tensors between steps.
func values[E tensor.Element](state *tensor.State, slot tensor.Info) []E {
	t, ok := state.Get(slot.Name)
	if !ok {
		panic(fmt.Sprintf("optim: the state lacks the slot %q", slot.Name))
	}
	return tensor.Values[E](t)
}
