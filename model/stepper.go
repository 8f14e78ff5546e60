package model

import (
	"context"
	"errors"

	"github.com/lockstep/lockstep/tensor"
)

// Stepper is a model that trains itself, as boosting does: it has no parameters and no
// optimizer, and all that it learns is in its buffers. It embeds NoParameters, and its
// Options are StepperOptions. Its Evaluate gets nil weights.
//
// It may keep caches for the rows of Env.Data's sets, such as margins, until the next
// call of UseBuffers. Rebuilding one from the buffers must give the same bits.
type Stepper interface {
	Buffered

	// Step trains on the batch, which is every training row, each always in the same shard.
	// It calls ring.Sum with batch.Step at least once, and returns any error of that as it is.
	// It returns the mean loss before the update, and the next buffers, which the model reads
	// from then on. They may extend the memory of the current ones, but must not change their values.
	Step(ctx context.Context, batch Batch, ring tensor.Summer) (loss float64, next []tensor.Tensor, err error)
}

// StepperOptions are Options whose Build returns a Stepper.
// A job with them takes none of the keys for the optimizer or the batch.
type StepperOptions interface {
	Options

	// StepsItself marks the type, and is never called.
	StepsItself()
}

// NoParameters gives a Stepper that embeds it the methods of Model that concern an optimizer.
type NoParameters struct{}

// Parameters implements Model.
func (NoParameters) Parameters() []tensor.Info { return nil }

// Init implements Model.
func (NoParameters) Init([]float32) {}

// Gradient implements Model.
func (NoParameters) Gradient([]float32, Batch, []Loss) (tensor.Folder, error) {
	return nil, errors.New("the model has no parameters, and so no gradient")
}
