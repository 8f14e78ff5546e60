package train

import (
	"context"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// method is a way of training. It keeps all that the next step depends on in the state.
type method interface {
	// start puts the method's own tensors of step 0 into the state.
	start(state *tensor.State)

	// advance trains on one batch, with as many sums as it needs. It leaves
	// state.Step alone, and changes nothing until its last sum has succeeded.
	advance(ctx context.Context, state *tensor.State, batch model.Batch, ring tensor.Summer) (stepResult, error)

	// torn reports, once, whether a panic out of advance may have left the state half updated.
	torn() bool

	// converged reports, from the state alone, whether more steps are of no use.
	converged(state *tensor.State) (reason string, ok bool)

	// cure says what to change in a job whose numbers overflow.
	cure() string
}

type stepResult struct {
	loss    float64 // the mean, before the update
	passes  int     // over the batch
	skipped bool
}
