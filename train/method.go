package train

import (
	"context"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// method is a way of training. It keeps all that the next step depends on in the
// state, with the tensors that make the model under modelPrefix.
type method interface {
	// start puts the method's tensors of step 0 into the state.
	start(state *tensor.State)

	// attach is called before each run, as the state may have been overwritten since the last.
	attach(state *tensor.State) error

	// advance trains on one batch, with as many sums as it needs. It leaves
	// state.Step alone, and changes nothing until its last sum has succeeded.
	advance(ctx context.Context, state *tensor.State, batch model.Batch, ring tensor.Summer) (stepResult, error)

	// torn reports whether a panic out of advance may have left the state half updated.
	torn() bool

	// converged reports, from the state alone, whether more steps are of no use.
	converged(state *tensor.State) (reason string, ok bool)

	// predictor returns the model that the tensors under prefix make.
	predictor(state *tensor.State, prefix string) predictor
}

type stepResult struct {
	loss    float64 // the mean, before the update
	skipped bool
}

// predictor fills outputs with a model's outputs for the rows, and returns their loss.
type predictor func(set *data.Set, rows []int, outputs []float32) (model.Loss, error)
