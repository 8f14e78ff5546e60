package optim

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/tensor"
)

// Searcher is an optimizer that picks a direction for all weights at once, and
// leaves the length of the step to a line search. It embeds [Search], and may also be a [Learner].
type Searcher interface {
	Method
	// Needs says what it takes to optimize so many weights, or why that cannot be done.
	Needs(weights int) (Needs, error)
	// Direction fills dst with the step that it proposes from p. It must not change the slots.
	Direction(ctx context.Context, dst []float32, p *Point) error

	search() Search
}

// Learner is a Searcher that learns the curvature from its own steps. Until it
// has learned something, steps follow the gradient and Direction is not called.
type Learner interface {
	Searcher
	// Learn records in the slots that the gradient changed by y over the step s,
	// where s·y > 0. If p.Learned is 0, it starts afresh whatever they hold.
	Learn(p *Point, s, y []float32)
}

// Search holds the options of the line search and of the stop.
type Search struct {
	LR              float64 `json:"lr" range:"(0,inf)" help:"the first step length that each line search tries"`
	Wolfe           float64 `json:"wolfe" range:"(0,1)" help:"a line search ends once the slope has shrunk by this factor"`
	MaxEval         int     `json:"max_eval" range:"[1,1000]" help:"most evaluations in one line search"`
	ToleranceGrad   float64 `json:"tolerance_grad" range:"[0,inf)" help:"stop once no element of the gradient is larger"`
	ToleranceChange float64 `json:"tolerance_change" range:"[0,inf)" help:"stop once a step lowers the loss by no more"`
}

// DefaultSearch returns the usual options of a Searcher.
func DefaultSearch() Search {
	return Search{LR: 1, Wolfe: 0.9, MaxEval: 25, ToleranceGrad: 1e-7, ToleranceChange: 1e-9}
}

func (s Search) search() Search { return s }

// Needs is what a Searcher asks for.
type Needs struct {
	// Slots are its memory in the state. They start as zeros.
	Slots []tensor.Info
	// Scratch is the length of Point.Scratch.
	Scratch int
	// Curvature says that it calls Point.HessianVector.
	Curvature bool
}

// Point is where a Searcher stands. Penalties are part of all that it sees.
type Point struct {
	Gradient []float32
	// Learned counts the calls of Learn since the Learner last started afresh.
	Learned int64
	// Scratch holds nothing of use from one call to the next.
	Scratch []float32

	driver *searchDriver
}

// Slot returns the named slot.
func (p *Point) Slot(name string) tensor.Tensor {
	for i, own := range p.driver.needs.Slots {
		if own.Name == name {
			t, _ := p.driver.state.Get(p.driver.ownSlots[i].Name)
			return t
		}
	}
	panic(fmt.Sprintf("optim: %q is not among the searcher's Slots", name))
}

// HessianVector fills dst with the Hessian times v, at the cost of a sum over the ring.
func (p *Point) HessianVector(ctx context.Context, dst, v []float32) error {
	return p.driver.hessianVector(ctx, dst, v)
}

// maxDenseWeights keeps a matrix with a row for each weight within 256 MiB.
const maxDenseWeights = 8192

func checkDense(weights int, instead string) error {
	if weights > maxDenseWeights {
		return fmt.Errorf("keeps a square matrix with a row for each weight, so it takes at most %d weights, but the model has %d: use %s",
			maxDenseWeights, weights, instead)
	}
	return nil
}
