package layer

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/tensor"
)

// maxParameters is 256 GiB of weights. Below it, no count of bytes overflows.
const maxParameters = 1 << 36

// Chain is layers one after another, as nn.Sequential. It is itself a Learner, so chains can nest.
type Chain struct {
	links      []link
	shape      []int
	parameters []tensor.Info
	traits     *Traits
}

type link struct {
	Layer
	learner      Learner // nil for a layer with no parameters
	offset, size int     // of its parameters among the chain's

	name            string
	outputs, inputs int // numbers in a row of its output and of its input's gradient; 0 if not checked
}

// expect notes the lengths that the layer must return. A convolution and what it absorbs settle theirs together.
func (l *link) expect(name string, at Place) {
	switch l.Layer.(type) {
	case *convolution, absorbed:
		return
	}
	l.name, l.outputs = name, width(l.Shape())
	if at.InputGradient {
		l.inputs = width(at.Input)
	}
}

func (l *link) checkLength(method string, values []float32, pass Pass, each int) {
	if want := pass.Rows() * each; each > 0 && len(values) != want {
		panic(fmt.Sprintf("the layer %q returned %d numbers from %s, but %d rows of %d make %d", l.name, len(values), method, pass.Rows(), each, want))
	}
}

func (l *link) own(flat []float32) []float32 {
	if flat == nil {
		return nil
	}
	return flat[l.offset : l.offset+l.size]
}

// NewChain builds the layers. An output image is in the order of the input.
// Its errors are option.Errors that start with a layer's index.
func NewChain(specs []Spec, at Place) (*Chain, error) {
	if at.multiplier == nil {
		at.multiplier, at.traits = gemm.NewMultiplier(at.Threads), new(Traits)
	}
	c, prefix, offset, given := &Chain{traits: at.traits}, at.Prefix, 0, ChannelsFirst
	if at.ChannelsLast {
		given = ChannelsLast
	}
	for i, spec := range specs {
		at.Prefix = fmt.Sprintf("%s%d.", prefix, i)
		c.arrange(&at, orderOf(spec.Options))
		built, err := spec.build(at)
		if err != nil {
			return nil, option.At(i, err)
		}
		at.Vocabulary = 0
		next := link{Layer: c.absorb(built), offset: offset}
		if spec.registered != nil {
			next.expect(spec.Name, at)
		}
		if learner, ok := built.(Learner); ok {
			next.learner, next.size = learner, tensor.TotalLen(learner.Parameters())
			c.parameters = append(c.parameters, learner.Parameters()...)
			at.InputGradient = at.InputGradient || next.size > 0
		}
		if offset += next.size; offset > maxParameters {
			return nil, option.At(i, fmt.Errorf("%s, from the shape %v to %v, brings the model to %d parameters, and the limit is %d: make it or the layers before it narrower",
				spec.Name, at.Input, built.Shape(), offset, maxParameters))
		}
		if i > 0 {
			fuse(c.links[len(c.links)-1].Layer, built)
		}
		c.links, at.Input = append(c.links, next), built.Shape()
	}
	c.arrange(&at, given)
	c.shape = at.Input
	return c, nil
}

// Traits returns those of the whole network that the chain is in.
func (c *Chain) Traits() *Traits { return c.traits }

// Shape implements Layer.
func (c *Chain) Shape() []int { return c.shape }

// Parameters implements Learner.
func (c *Chain) Parameters() []tensor.Info { return c.parameters }

// Scratch implements Layer.
func (c *Chain) Scratch() int {
	total := 0
	for _, l := range c.links {
		total += l.Scratch()
	}
	return total
}

// Init implements Learner.
func (c *Chain) Init(weights []float32) {
	for _, l := range c.links {
		if l.learner != nil {
			l.learner.Init(l.own(weights))
		}
	}
}

// Forward implements Layer.
func (c *Chain) Forward(pass Pass, weights, values []float32) []float32 {
	for _, l := range c.links {
		values = l.Forward(pass, l.own(weights), values)
		l.checkLength("Forward", values, pass, l.outputs)
	}
	return values
}

// freshStarter is a Layer whose Backward heeds Pass.Fresh.
type freshStarter interface{ startsFresh() }

func (*Chain) startsFresh() {}

// Backward implements Layer.
func (c *Chain) Backward(pass Pass, weights, grad, stored []float32) []float32 {
	for i := len(c.links) - 1; i >= 0; i-- {
		l := &c.links[i]
		if _, starts := l.Layer.(freshStarter); pass.Fresh && !starts {
			clear(l.own(stored))
		}
		grad = l.Backward(pass, l.own(weights), grad, l.own(stored))
		l.checkLength("Backward", grad, pass, l.inputs)
	}
	return grad
}

// Fold implements tensor.Folder.
func (c *Chain) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	for _, l := range c.links {
		if part, at := overlap(sum, offset, l.offset, l.size); part != nil {
			l.learner.Fold(part, at, shards, first)
		}
	}
}
