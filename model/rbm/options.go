// Package rbm is the restricted Boltzmann machine with binary units, trained by
// contrastive divergence. Importing it registers the model "rbm".
package rbm

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

func init() { model.Register("rbm", options{Hidden: 256, K: 1}) }

// maxVisible is as far as a float32 counts, and each unit draws by its number.
const maxVisible = 1 << 24

type options struct {
	Hidden     int  `json:"hidden" range:"[1,1048576]" help:"the number of hidden units"`
	K          int  `json:"k" range:"[1,10000]" help:"the rounds of Gibbs sampling in a step"`
	Persistent bool `json:"persistent" help:"continue the chains of the step before, instead of starting them at the data"`
}

func (options) Task() data.Task { return data.Unsupervised }

func (o options) Build(env model.Env) (model.Model, error) {
	if err := env.Schema.CheckOneHot(); err != nil {
		return nil, err
	}
	if width := env.Schema.Width(); width > maxVisible {
		return nil, fmt.Errorf("a row has %d inputs, and an RBM takes at most %d: use smaller rows", width, maxVisible)
	}
	if err := checkInputs(env); err != nil {
		return nil, fmt.Errorf("an RBM reads its inputs as probabilities, from 0 to 1, but %w", err)
	}
	return newMachine(o, env), nil
}

func checkInputs(env model.Env) error {
	schema := env.Schema
	if len(schema.Columns) > 0 && schema.PixelScale == 0 {
		i := slices.IndexFunc(schema.Columns, func(c data.Column) bool { return c.Kind != data.Category })
		if i < 0 {
			return nil
		}
		return fmt.Errorf("the column %q holds numbers, which are standardized: list it under `categorical` or `ignore`; "+
			"or, if all columns are pixels or flags, divide them by the largest with `shape: [HEIGHT, WIDTH]` beside `table`, such as [1, %d]",
			schema.Columns[i].Name, len(schema.Columns))
	}
	if env.Data == nil || env.Data.Train.Stored().Type == tensor.Uint8 {
		return nil
	}
	values := tensor.Values[float32](env.Data.Train.Stored())
	if i := slices.IndexFunc(values, func(x float32) bool { return !(x >= 0 && x <= 1) }); i >= 0 {
		return fmt.Errorf("a training row holds %v: rescale the inputs, or store them as bytes", values[i])
	}
	return nil
}
