// Package layer holds the layers of a network, as in torch.nn, and finds them by name.
//
// The short way to add one is [Simple], which works a row at a time. The built-in
// layers implement [Options] and [Layer], which sees all of a worker's rows at once.
package layer

import (
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// Options are a layer's settings in a job file.
type Options interface {
	// Build checks that the layer fits its place, and allocates nothing large.
	Build(at Place) (Layer, error)
}

// Place is where in a network a layer is built.
type Place struct {
	// Input is the shape of one row of the layer's input.
	Input []int
	// ChannelsLast says that the input, an image of shape [C, H, W], lies in memory as [H, W, C].
	// The output then does too. It is never set for a layer whose Options are not Ordered.
	ChannelsLast bool
	// Vocabulary is above every input if they can be ids, and otherwise 0.
	Vocabulary int
	// Prefix begins the names of the layer's tensors, such as "2.".
	Prefix string
	// InputGradient is false if nothing before the layer learns.
	InputGradient bool

	// OutputMemory and GradientMemory, if set, are where the layer may put its output and its input's
	// gradient. Layers that never need such values at the same time can share memory that stays in cache.
	OutputMemory, GradientMemory *Memory

	Seed    uint64
	Threads int

	multiplier *gemm.Multiplier // one for the network, so that its buffers stay in cache
	traits     *Traits
}

// Memory is lent to layers, and grows to the most that one needs.
type Memory struct{ values []float32 }

// Or returns n numbers of undefined value, from m or, if it is nil, from the layer's own buffer.
func (m *Memory) Or(own []float32, n int) []float32 {
	if m == nil {
		return raw.Reuse(own, n)
	}
	m.values = raw.Reuse(m.values, n)
	return m.values
}

// Order is how a layer wants its images to lie in memory. Shapes are always spelled as in PyTorch.
type Order int

// The orders.
const (
	ChannelsFirst Order = iota // as in PyTorch
	ChannelsLast
	AnyOrder // for a layer that treats all numbers alike
)

// Ordered are Options whose layer may want another Order than ChannelsFirst.
// A Chain reorders images between layers that differ.
type Ordered interface{ Order() Order }

// Pass is the rows that go through a network together.
type Pass struct {
	// Bounds divides the rows into shards: shard s has rows Bounds[s] up to Bounds[s+1].
	Bounds []int
	// Training is false in evaluation, which no Backward follows.
	Training bool
	// Fresh tells a Chain's Backward that stored holds nothing yet, which spares clearing most of it.
	Fresh bool
	// Step and IDs, each row's place in its data set, are the counters of random numbers in training.
	Step int64
	IDs  []int
	// Statistics has a vector for each shard, to which layers with running statistics add in training.
	Statistics [][]float32
}

// Rows returns the number of rows.
func (p Pass) Rows() int { return p.Bounds[len(p.Bounds)-1] }

// Layer maps rows to rows. It owns the slices that it returns, which stay valid
// until its next Forward. A shard's bits must not depend on the other shards.
type Layer interface {
	// Shape returns the shape of one row of output.
	Shape() []int

	// Scratch returns how many float32s the layer holds for each row of a pass.
	Scratch() int

	// Forward returns the output for in, which it leaves unchanged and may keep until Backward.
	// Weights are the layer's own parameters, end to end.
	Forward(pass Pass, weights, in []float32) (out []float32)

	// Backward takes the loss's gradient for the last Forward's output, which it
	// may overwrite, and returns that for its input, if its Place needs it.
	//
	// If stored is nil, a Learner gets ready to Fold each shard's gradient. Otherwise
	// the pass is the next slice of one long shard, and stored is that shard's
	// gradient so far, which it continues. Both ways must give the same bits.
	Backward(pass Pass, weights, outGrad, stored []float32) (inGrad []float32)
}

// Learner is a Layer with parameters.
type Learner interface {
	Layer
	Parameters() []tensor.Info
	// Init fills weights with their initial values.
	Init(weights []float32)
	// Folder yields the gradients of the last Backward. No term is -0.
	tensor.Folder
}

// overlap returns the part of sum, a block that starts at offset, that lies in
// [from, from+length), and the part's offset from there.
func overlap(sum []float32, offset, from, length int) (part []float32, partOffset int) {
	begin, end := max(offset, from), min(offset+len(sum), from+length)
	if begin >= end {
		return nil, 0
	}
	return sum[begin-offset : end-offset], begin - from
}

func width(shape []int) int { return tensor.Info{Shape: shape}.Len() }

// anyOrder is embedded in the Options of a layer that treats all numbers alike.
type anyOrder struct{}

func (anyOrder) Order() Order { return AnyOrder }
