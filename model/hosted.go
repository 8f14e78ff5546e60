package model

import (
	"context"
	"errors"
)

// ErrLost is wrapped by every error of a Hosted model whose process has crashed or hung.
var ErrLost = errors.New("the model's process is lost")

// Hosted is a Model that computes in another process, with arithmetic that is not Lockstep's own.
// Its Options are HostedOptions. Probe must succeed before Weights and Init are called.
type Hosted interface {
	Tracker

	// Probe starts the process, and names its arithmetic: two models give the same bits only if
	// their probes are equal. It refuses a model that does not repeat. ctx bounds only this call.
	Probe(ctx context.Context) (string, error)

	// EndWith kills the process when ctx ends, even in the middle of a call. It follows Probe.
	EndWith(ctx context.Context)

	// Weights returns memory for the weights, which the process reads without a copy.
	Weights() []float32

	// Aliases gives the tensor that each second name stands for, as with tied weights.
	Aliases() map[string]string

	// Fixed reports whether Track leaves the buffer at this index alone, and so needs no copy of it. It may hold infinities.
	Fixed(buffer int) bool

	// Unused reports, after Track, whether no shard had a gradient for the parameter at this index.
	Unused(parameter int) bool

	// Close ends the process. The memory of Weights must not be used afterwards.
	Close() error
}

// HostedOptions are Options whose model is Hosted.
type HostedOptions interface {
	Options

	// BuildContext is Build, but gives up when ctx ends.
	BuildContext(ctx context.Context, env Env) (Model, error)
}
