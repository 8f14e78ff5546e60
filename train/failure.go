package train

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

// ModelError is a failure of the job itself, rather than of the ring.
type ModelError struct {
	// Step is the number of steps that were done before it.
	Step int64
	Err  error
	// Certain says that every worker meets it at this step, so trying again is of no use.
	Certain bool
}

func (e *ModelError) Error() string { return fmt.Sprintf("after %d steps: %v", e.Step, e.Err) }
func (e *ModelError) Unwrap() error { return e.Err }

func panicError(cause any) error {
	return fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
}

// checkFinite finds an overflow in the last update, which no later step is there to notice.
func (t *Trainer) checkFinite(weights []float32) error {
	for _, parameter := range tensor.Split(weights, t.parts.Model.Parameters()) {
		if overflowed(parameter) {
			return fmt.Errorf("%s%s is %w: lower optimizer.lr, or add clip", modelPrefix, parameter.Name, optim.ErrNonfinite)
		}
	}
	return nil
}

// checkTrained refuses a job that skipped every step. Any update leaves a mark in the optimizer's slots.
func (t *Trainer) checkTrained() error {
	if t.parts.Optimizer == nil || t.parts.Spec.Nonfinite != "skip" || t.state.Step == 0 {
		return nil
	}
	for _, info := range t.parts.Optimizer.Slots() {
		if slot, _ := t.state.Get(info.Name); slices.ContainsFunc(slot.Bytes, func(b byte) bool { return b != 0 }) {
			return nil
		}
	}
	return fmt.Errorf("every step was skipped, because its loss or gradient was %w: look for extreme values in the data or the initial weights", optim.ErrNonfinite)
}

// classify turns what ended a run into the error that Run promises.
func (t *Trainer) classify(ctx context.Context, err error, panicked any) error {
	switch step := t.state.Step; {
	case panicked != nil:
		if t.method.torn() {
			t.Reset() // half an update must never win as the newest state
		}
		return &ModelError{Step: step, Err: panicError(panicked)}
	case err == nil:
		return nil
	case t.ring.failure != nil:
		return t.ring.failure
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return &ModelError{Step: step, Err: err, Certain: errors.Is(err, optim.ErrNonfinite)}
	}
}
