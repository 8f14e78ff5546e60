package gpt

import (
	"fmt"

	"github.com/lockstep/lockstep/model/sequential/layer"
)

// chain builds the network. Its rows are tokens, with whole sequences one after another.
func (o options) chain(context int, seed uint64, threads int) (*layer.Chain, error) {
	// All blocks share the memory of values that only the next layer reads.
	narrow, spare, wide := new(layer.Memory), new(layer.Memory), new(layer.Memory)
	dense := func(module string, outputs int, output, gradient *layer.Memory) layer.Spec {
		return placed{listed("dense", outputs), module, output, gradient}.spec()
	}
	norm := func(module string) layer.Spec {
		return placed{Options: listed("layer_norm", nil), module: module}.spec()
	}
	residual := func(layers ...layer.Spec) layer.Spec {
		return placed{Options: &layer.Residual{Layers: layers}, gradient: narrow}.spec()
	}
	attend := placed{Options: &attentionOptions{heads: o.Heads, context: context}, gradient: wide}.spec()

	specs := []layer.Spec{
		placed{Options: listed("embedding", o.Width), module: "token"}.spec(),
		placed{Options: positionOptions{context: context}, module: "position"}.spec(),
	}
	for i := range o.Blocks {
		block := fmt.Sprintf("blocks.%d.", i)
		specs = append(specs,
			residual(
				norm(block+"norm1"),
				dense(block+"qkv", 3*o.Width, nil, narrow),
				attend,
				dense(block+"out", o.Width, narrow, spare)),
			residual(
				norm(block+"norm2"),
				dense(block+"up", 4*o.Width, wide, narrow),
				layer.Spec{Options: listed("gelu", nil)},
				dense(block+"down", o.Width, narrow, wide)))
	}
	specs = append(specs, norm("norm"), dense("head", vocabulary, nil, nil))
	return layer.NewChain(specs, layer.Place{Vocabulary: vocabulary, Seed: seed, Threads: threads})
}

// listed returns a layer as a job file would list it. The ranges of the options keep its settings valid.
func listed(kind string, settings any) layer.Options {
	var spec layer.Spec
	if err := spec.DecodeOption(map[string]any{kind: settings}); err != nil {
		panic(err)
	}
	return spec.Options
}

// placed is a layer whose tensors are named after a module, not its number in the chain, and that may borrow memory.
type placed struct {
	layer.Options
	module           string
	output, gradient *layer.Memory
}

func (p placed) spec() layer.Spec { return layer.Spec{Name: p.module, Options: p} }

func (p placed) Build(at layer.Place) (layer.Layer, error) {
	at.Prefix, at.OutputMemory, at.GradientMemory = p.module+".", p.output, p.gradient
	return p.Options.Build(at)
}
