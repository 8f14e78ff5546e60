// Package gpt is a pre-norm causal transformer on byte tokens. Importing it registers the model "gpt".
package gpt

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/sequential/layer"
)

func init() { model.Register("gpt", options{Blocks: 4, Heads: 4, Width: 128}) }

// vocabulary is one token for each byte.
const vocabulary = 256

type options struct {
	Blocks int `json:"blocks" range:"[1,256]" help:"the number of blocks, each attention and a perceptron"`
	Heads  int `json:"heads" range:"[1,4096]" help:"the heads of attention, which share the width equally"`
	Width  int `json:"width" range:"[1,4096]" help:"the numbers that stand for one token"`
}

func (options) Task() data.Task { return data.NextToken }

func (o options) Validate() error {
	if o.Width%o.Heads != 0 {
		heads := min(o.Heads, o.Width)
		for o.Width%heads != 0 {
			heads--
		}
		return option.At("heads", fmt.Errorf("%d heads cannot share a width of %d equally: use a number that divides it, such as %d", o.Heads, o.Width, heads))
	}
	return nil
}

func (o options) Build(env model.Env) (model.Model, error) {
	if s := env.Schema; s.Task != data.NextToken || s.Vocabulary != vocabulary || len(s.Shape) != 1 {
		return nil, errors.New("gpt learns from the bytes of a text: give it data like `train: {text: corpus.txt, context: 64}`")
	}
	return newModel(o, env)
}

// chain builds the network. Its rows are tokens, with whole sequences one after another.
func (o options) chain(context int, seed uint64, threads int) (*layer.Chain, error) {
	dense := func(name string, outputs int) layer.Spec { return named(name, listed("dense", outputs)) }
	norm := func(name string) layer.Spec { return named(name, listed("layer_norm", nil)) }
	residual := func(layers ...layer.Spec) layer.Spec {
		return layer.Spec{Name: "residual", Options: &layer.Residual{Layers: layers}}
	}
	attend := layer.Spec{Name: "attention", Options: &attentionOptions{heads: o.Heads, context: context}}

	specs := []layer.Spec{
		named("token", listed("embedding", o.Width)),
		named("position", layer.Spec{Name: "embedding", Options: positionOptions{context: context}}),
	}
	for i := range o.Blocks {
		block := fmt.Sprintf("blocks.%d.", i)
		specs = append(specs,
			residual(norm(block+"norm1"), dense(block+"qkv", 3*o.Width), attend, dense(block+"out", o.Width)),
			residual(norm(block+"norm2"), dense(block+"up", 4*o.Width), listed("gelu", nil), dense(block+"down", o.Width)))
	}
	specs = append(specs, norm("norm"), dense("head", vocabulary))
	return layer.NewChain(specs, layer.Place{Vocabulary: vocabulary, Seed: seed, Threads: threads})
}

// listed returns a layer as a job file would list it. The ranges of the options keep its settings valid.
func listed(kind string, settings any) (spec layer.Spec) {
	if err := spec.DecodeOption(map[string]any{kind: settings}); err != nil {
		panic(err)
	}
	return spec
}

// named gives a layer's tensors a module's name, in place of its number in the chain.
func named(module string, spec layer.Spec) layer.Spec {
	spec.Options = prefixed{spec.Options, module + "."}
	return spec
}

type prefixed struct {
	layer.Options
	prefix string
}

func (p prefixed) Build(at layer.Place) (layer.Layer, error) {
	at.Prefix = p.prefix
	return p.Options.Build(at)
}
