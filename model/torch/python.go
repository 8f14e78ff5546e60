package torch

import (
	"errors"
	"sync/atomic"
	"time"
)

// DefaultTimeout is long enough for a model to load or compile.
const DefaultTimeout = 5 * time.Minute

// ErrNotAllowed is the error of a torch model in a process that has not called Allow.
var ErrNotAllowed = errors.New("a torch model is Python code, which runs only if --python names an interpreter: give that if you trust the model's author")

// Python says how a process runs jobs' files.
type Python struct {
	// Path is an interpreter that has PyTorch, as a path or a name in PATH.
	Path string
	// Timeout is how long one call of a job's code may take before it counts as hung. 0 means DefaultTimeout.
	Timeout time.Duration
}

var allowed atomic.Pointer[Python]

// Allow lets this process, and any worker in it, run the code in torch jobs and models. The zero Python forbids that.
func Allow(python Python) { allowed.Store(&python) }

// Allowed returns what Allow was last given.
func Allowed() Python {
	if python := allowed.Load(); python != nil {
		return *python
	}
	return Python{}
}
