package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

// stepping is the method of a model that trains itself.
type stepping struct {
	model   model.Stepper
	learned *learned
}

func (s *stepping) advance(ctx context.Context, state *tensor.State, batch model.Batch, ring tensor.Summer) (stepResult, error) {
	loss, next, err := s.model.Step(ctx, batch, ring)
	switch {
	case err != nil:
		return stepResult{}, err
	case notFinite(loss):
		return stepResult{}, fmt.Errorf("the loss is %w: %s", optim.ErrNonfinite, s.cure())
	case len(next) != len(s.learned.declared):
		return stepResult{}, errors.New("the model's Step did not return one tensor for each of its buffers")
	}
	for i, buffer := range s.learned.declared {
		if !buffer.Fits(next[i].Info) {
			return stepResult{}, fmt.Errorf("the model's Step returned %s%v for the buffer %q of %s%v", next[i].Type, next[i].Shape, buffer.Name, buffer.Type, buffer.Shape)
		}
		if next[i].HasNaN() {
			return stepResult{}, fmt.Errorf("%s is %w: %s", buffer.Name, optim.ErrNonfinite, s.cure())
		}
	}
	s.learned.put(state, next)
	return stepResult{loss: loss, passes: 1}, nil
}

func (*stepping) start(*tensor.State)                    {}
func (*stepping) torn() bool                             { return false }
func (*stepping) converged(*tensor.State) (string, bool) { return "", false }
func (*stepping) cure() string                           { return "lower the model's learning rate" }
