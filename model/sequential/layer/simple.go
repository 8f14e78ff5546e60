package layer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

// maxSimpleWidth is the limit that a row of data has.
const maxSimpleWidth = 1 << 26

// Simple is a layer written for one row. Shards run on several threads, so its
// methods must depend on nothing but its options and the Row, and keep nothing.
type Simple interface {
	// Declare returns the shape of a row of output and the tensors to learn,
	// or says why the layer does not suit an input of that shape.
	Declare(input []int) (output []int, parameters []model.Parameter, err error)

	// Forward fills the row's Out from its In.
	Forward(row *Row)

	// Backward fills the row's InGradient from its OutGradient, and adds to each parameter's Gradient.
	Backward(row *Row)
}

// Row is what a Simple layer works on. Images are in PyTorch's order. What a method is to fill starts at 0.
type Row struct {
	In, Out []float32
	// These are the loss's gradients for In and Out. They are nil in Forward.
	InGradient, OutGradient []float32
	// Training is false in evaluation and prediction.
	Training bool

	of       *simpleLayer
	index    int // in the pass
	gradient []float32
}

// Weights returns the values of a declared parameter, to be read only.
func (r *Row) Weights(name string) []float32 { return r.of.layout.Of(r.of.weights, name) }

// Gradient returns the sum to which Backward adds the row's gradient of that parameter.
func (r *Row) Gradient(name string) []float32 { return r.of.layout.Of(r.gradient, name) }

// Random returns numbers that depend on the seed, the step, the layer and the row's place in the data. They
// are the same in Forward and Backward. It is for training, by a layer whose IsRandom says true.
func (r *Row) Random() random.Stream {
	l := r.of
	if !r.Training || !isRandom(l.Simple) {
		panic("Random is only for training, by a layer with the method IsRandom() bool that returns true")
	}
	return random.New(l.Seed, l.Prefix, uint64(l.pass.Step), uint64(l.pass.IDs[r.index]))
}

// simpleOptions makes Options of a Simple.
type simpleOptions struct {
	Simple
	name string
}

func (o simpleOptions) Build(at Place) (Layer, error) {
	shape, declared, err := o.Declare(slices.Clone(at.Input))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.name, err)
	}
	numbers := 1.0
	for _, d := range shape {
		numbers *= float64(max(d, 0))
	}
	if len(shape) == 0 || numbers < 1 || numbers > maxSimpleWidth {
		return nil, fmt.Errorf("%s declares an output of the shape %v: give it a dimension or more, and from 1 to %d numbers", o.name, shape, maxSimpleWidth)
	}
	l := &simpleLayer{simpleOptions: o, Place: at, shape: shape, rows: make([]Row, max(at.Threads, 1))}
	if l.layout, err = model.NewLayout(at.Prefix, declared); err != nil {
		return nil, fmt.Errorf("%s %w", o.name, err)
	}
	l.work = func(shard, thread int) { l.errs[shard] = l.runShard(shard, &l.rows[thread]) }
	return l, nil
}

// simpleLayer is the Learner of a Simple. Each shard's rows go in order, so slicing a shard changes no bit.
type simpleLayer struct {
	simpleOptions
	Place
	shardSums
	layout *model.Layout
	shape  []int

	// The pass in progress.
	pass                    Pass
	backward                bool
	weights, in, out        []float32
	inGrad, outGrad, stored []float32
	rows                    []Row   // for each thread
	errs                    []error // for each shard
	work                    func(shard, thread int)
}

func (l *simpleLayer) Shape() []int              { return l.shape }
func (l *simpleLayer) Scratch() int              { return width(l.shape) + width(l.Input) }
func (l *simpleLayer) Parameters() []tensor.Info { return l.layout.Parameters() }
func (l *simpleLayer) Init(weights []float32)    { l.layout.Fill(weights, l.Seed) }

func (l *simpleLayer) Forward(pass Pass, weights, in []float32) []float32 {
	l.backward, l.in, l.out = false, in, raw.Reuse(l.out, pass.Rows()*width(l.shape))
	l.run(pass, weights)
	return l.out
}

func (l *simpleLayer) Backward(pass Pass, weights, outGrad, stored []float32) []float32 {
	size := tensor.TotalLen(l.Parameters())
	if size == 0 && !l.InputGradient {
		return nil
	}
	l.backward, l.outGrad, l.stored, l.inGrad = true, outGrad, stored, raw.Reuse(l.inGrad, len(l.in))
	l.reserve(pass, size)
	l.run(pass, weights)
	return l.inGrad
}

// run raises a panic of the Simple again, with the layer's name and the stack of the thread that met it.
func (l *simpleLayer) run(pass Pass, weights []float32) {
	shards := len(pass.Bounds) - 1
	l.pass, l.weights, l.errs = pass, weights, slices.Grow(l.errs[:0], shards)[:shards]
	parallel.For(l.Threads, shards, l.work)
	if err := cmp.Or(l.errs...); err != nil {
		panic(err)
	}
}

func (l *simpleLayer) runShard(shard int, r *Row) (err error) {
	defer option.Recover(&err, "layer", l.name)
	var gradient []float32
	if l.backward {
		gradient = l.of(shard, l.stored)
	}
	inputs, outputs := width(l.Input), width(l.shape)
	for i := l.pass.Bounds[shard]; i < l.pass.Bounds[shard+1]; i++ {
		row := func(values []float32, n int) []float32 { return slices.Clip(rowOf(values, i, n)) }
		*r = Row{In: row(l.in, inputs), Out: row(l.out, outputs), Training: l.pass.Training, of: l, index: i, gradient: gradient}
		filled, method := &r.Out, l.Simple.Forward
		if l.backward {
			r.InGradient, r.OutGradient = row(l.inGrad, inputs), row(l.outGrad, outputs)
			filled, method = &r.InGradient, l.Simple.Backward
		}
		place := *filled
		clear(place)
		method(r)
		if len(*filled) != len(place) || &(*filled)[0] != &place[0] {
			return fmt.Errorf("the layer %q replaced a slice of its Row with one of %d numbers: write into the %d that are there", l.name, len(*filled), len(place))
		}
	}
	return nil
}
