package layer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("residual", &Residual{}) }

// Residual is the Options of a layer that adds its input to the output of some layers.
type Residual struct{ Layers []Spec }

// DecodeOption reads the list of layers.
func (o *Residual) DecodeOption(value any) error { return option.Decode(value, &o.Layers) }

// EncodeOption returns the list of layers.
func (o *Residual) EncodeOption() any { return option.Encode(o.Layers) }

// Order implements Ordered: a chain leaves images in the order that it was given.
func (*Residual) Order() Order { return AnyOrder }

// Build implements Options.
func (o *Residual) Build(at Place) (Layer, error) {
	if len(o.Layers) == 0 {
		return nil, errors.New("residual needs its layers: write it like `residual: [{dense: 64}, relu]`")
	}
	inside := at
	inside.Vocabulary, inside.OutputMemory, inside.GradientMemory = 0, nil, nil
	branch, err := NewChain(o.Layers, inside)
	if err != nil {
		return nil, option.At("residual", err)
	}
	if !slices.Equal(branch.Shape(), at.Input) {
		return nil, fmt.Errorf("residual adds its input, of the shape %v, to the output of its layers, of the shape %v: make its layers keep the shape",
			at.Input, branch.Shape())
	}
	r := &residual{Chain: branch, at: at}
	r.join = func(i, _ int) { kernel.Fold2(chunkOf(r.out, i), chunkOf(r.skipped, i), chunkOf(r.branched, i)) }
	r.split = func(i, _ int) { copy(chunkOf(r.branched, i), chunkOf(r.skipped, i)) }
	r.rejoin = func(i, _ int) { vec.Add(chunkOf(r.skipped, i), chunkOf(r.branched, i)) }
	return r, nil
}

// residual has the parameters and the shape of its branch.
type residual struct {
	*Chain
	at Place

	out, branchGrad     []float32
	skipped, branched   []float32 // what the threads are working on
	join, split, rejoin func(chunk, thread int)
}

func (r *residual) Scratch() int { return r.Chain.Scratch() + 2*width(r.at.Input) }

func (r *residual) Forward(pass Pass, weights, in []float32) []float32 {
	r.skipped, r.branched, r.out = in, r.Chain.Forward(pass, weights, in), raw.Reuse(r.out, len(in))
	parallel.For(r.at.Threads, chunks(in), r.join)
	return r.out
}

func (r *residual) Backward(pass Pass, weights, outGrad, stored []float32) []float32 {
	// The branch may overwrite its gradient, so it gets a copy.
	r.branchGrad = r.at.GradientMemory.Or(r.branchGrad, len(outGrad))
	r.skipped, r.branched = outGrad, r.branchGrad
	parallel.For(r.at.Threads, chunks(outGrad), r.split)
	r.branched = r.Chain.Backward(pass, weights, r.branchGrad, stored)
	if !r.at.InputGradient {
		return nil
	}
	parallel.For(r.at.Threads, chunks(outGrad), r.rejoin)
	return outGrad
}
