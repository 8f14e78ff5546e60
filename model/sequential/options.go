// Package sequential is the model that a job file describes as a list of layers
// and a loss. Importing it registers the model "sequential".
package sequential

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/model/sequential/loss"
)

func init() { model.Register("sequential", options{Loss: loss.CrossEntropy}) }

const maxLayers = 4096

type options struct {
	Layers     []layer.Spec        `json:"layers" help:"the layers, from input to output"`
	Embeddings *layer.TableOptions `json:"embeddings" help:"learned vectors for a table's categorical columns, in place of one-hot codes"`
	loss.Options
}

func (o options) Validate() error {
	switch n := len(o.Layers); {
	case n == 0:
		return option.At("layers", errors.New("the model has no layers: list them like [{dense: 64}, relu, {dense: 10}]"))
	case n > maxLayers:
		return option.At("layers", fmt.Errorf("the model has %d layers, and the limit is %d: use fewer", n, maxLayers))
	}
	return o.Check()
}

func (o options) Build(env model.Env) (model.Model, error) {
	if env.Schema.Task != o.Task() {
		return nil, option.At("loss", fmt.Errorf("%s is for %s, but the labels were read for %s: use a loss for that", o.Loss, o.Task(), env.Schema.Task))
	}
	if o.Embeddings != nil {
		return o.buildEmbedded(env)
	}
	if err := env.Schema.CheckOneHot(); err != nil {
		return nil, err
	}
	return o.buildNetwork(env)
}

func (o options) buildNetwork(env model.Env) (model.Model, error) {
	chain, err := layer.NewChain(o.Layers, layer.Place{Input: env.Schema.Shape, InputGradient: o.Embeddings != nil, Vocabulary: vocabulary(env.Schema), Seed: env.Seed, Threads: env.Threads})
	if err != nil {
		return nil, option.At("layers", err)
	}
	judge, err := o.NewLoss(env.Schema)
	if err != nil {
		return nil, err
	}
	outputs, each := judge.Outputs()
	if len(chain.Parameters()) == 0 {
		return nil, option.At("layers", fmt.Errorf("no layer has weights to learn: end the list with `dense: %d`", outputs))
	}
	if want := []int{outputs}; !slices.Equal(chain.Shape(), want) {
		last := len(o.Layers) - 1
		return nil, option.At("layers", option.At(last, fmt.Errorf(
			"the last layer, %s, gives the shape %v, but %s needs %v, one output for each %s in the data: %s",
			o.Layers[last].Name, chain.Shape(), o.Loss, want, each, o.cure(outputs, chain.Shape()))))
	}
	return newNetwork(chain, judge, env), nil
}

// cure also catches a forgotten `loss: mse`, which makes a class of every distinct number.
func (o options) cure(outputs int, got []int) string {
	cure := fmt.Sprintf("end the list with `dense: %d`", outputs)
	if o.Task() == data.Classification && slices.Equal(got, []int{1}) {
		if outputs == 2 {
			return cure + ", or set `loss: binary_cross_entropy` to use one logit"
		}
		cure += ", or set `loss: mse` to predict a number"
	}
	return cure
}
