package layer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/kernel/conv"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("conv", &convOptions{Stride: 1, Bias: true}) }

// maxImage bounds the numbers in an image and in a convolution's weights, whose offsets have 32 bits.
const maxImage = 1 << 30

type convOptions struct {
	channelsLast
	Channels int  `json:"channels,omitempty" range:"[1,65536]"`
	Kernel   int  `json:"kernel,omitempty" range:"[1,1024]"`
	Stride   int  `json:"stride" range:"[1,1024]"`
	Padding  int  `json:"padding" range:"[0,1024]"`
	Bias     bool `json:"bias"`
}

func (o *convOptions) Build(at Place) (Layer, error) {
	if o.Channels == 0 || o.Kernel == 0 {
		return nil, errors.New("conv needs `channels` and `kernel`: write it like `conv: {channels: 32, kernel: 3}`")
	}
	if o.Padding >= o.Kernel {
		return nil, option.At("conv", option.At("padding", fmt.Errorf(
			"must be less than the kernel, %d, or some outputs would see padding alone: use %d to keep the image's size", o.Kernel, o.Kernel/2)))
	}
	in, err := at.image("conv")
	if err != nil {
		return nil, err
	}
	if least := o.Kernel - 2*o.Padding; min(in.Height, in.Width) < least {
		return nil, fmt.Errorf("conv with a kernel of %d and a padding of %d takes images of at least %v, but its input has the shape %v: use a smaller kernel, more padding or less pooling",
			o.Kernel, o.Padding, []int{in.Channels, least, least}, at.Input)
	}
	shape := conv.Shape{In: in, Channels: o.Channels, Kernel: o.Kernel, Stride: o.Stride, Padding: o.Padding}
	wide, deep, margin := float64(gemm.Padded(o.Channels)), float64(gemm.Padded(in.Channels)), 2*(o.Kernel+o.Stride)
	if max(max(wide, deep)*float64(in.Height+margin)*float64(in.Width+margin), wide*deep*float64(o.Kernel*o.Kernel)) > maxImage {
		return nil, fmt.Errorf("conv, from the shape %v to %v, is past the limit of %d numbers in an image or in its weights: use fewer channels or smaller images",
			at.Input, shapeOf(shape.Out()), maxImage)
	}
	c := &convolution{Place: at, shape: shape, width: shape.Out().Len()}
	if o.Bias {
		c.biases = o.Channels
	}
	// The weights are packed for each direction. A thread has sums for them, and a few copies of each image.
	weights := int64(shape.Channels * shape.Filter())
	at.traits.held += 2*weights + int64(max(at.Threads, 1))*(weights+3*int64(in.Len()+c.width))
	at.traits.heldForEachShard += weights
	c.forward, c.backward = c.convolveRow, c.differentiate
	c.rectify = func(i, _ int) { vec.ReLUGrad(chunkOf(c.outGrad, i), chunkOf(c.outGrad, i), chunkOf(c.out, i)) }
	return c, nil
}

// convolution is nn.Conv2d. It also does the work of a ReLU and a pooling that follow it,
// while each image is in cache, and then never holds more than one unpooled image.
type convolution struct {
	Place
	shardSums
	shape  conv.Shape
	biases int
	relu   bool
	pool   *pooling
	width  int // of a row of out

	kernels  *conv.Conv  // made by the first Forward
	unpooled [][]float32 // for each thread

	// The pass in progress.
	bounds                   []int
	in, out, outGrad, inGrad []float32
	gradients                [][]float32 // for each shard
	resume                   bool
	parts                    int // into which threads divide a shard's output channels

	forward, rectify, backward func(i, thread int)
}

// absorb takes over the work of the next layer, if it can. ReLU commutes with max pooling, and is cheaper after it.
func (c *convolution) absorb(next Layer) bool {
	switch next := next.(type) {
	case *activation:
		if next.of.isReLU {
			c.relu = true
			return true
		}
	case *pooling:
		if c.pool == nil && (next.largest || !c.relu) {
			c.pool, c.width = next, next.out.Len()
			return true
		}
	}
	return false
}

func (c *convolution) Shape() []int { return shapeOf(c.shape.Out()) }

func (c *convolution) Scratch() int {
	total := c.width
	if c.pool != nil && c.pool.largest {
		total += c.width
	}
	if c.InputGradient {
		total += c.shape.In.Len()
	}
	return total
}

func (c *convolution) Parameters() []tensor.Info {
	s := c.shape
	list := []tensor.Info{{Name: c.Prefix + "weight", Type: tensor.Float32, Shape: []int{s.Channels, s.In.Channels, s.Kernel, s.Kernel}}}
	if c.biases > 0 {
		list = append(list, tensor.Info{Name: c.Prefix + "bias", Type: tensor.Float32, Shape: []int{c.biases}})
	}
	return list
}

func (c *convolution) Init(weights []float32) {
	initUniform(weights, c.Parameters(), c.Seed, c.shape.Filter())
}

// split views parameters, or their gradient.
func (c *convolution) split(flat []float32) (weight, bias []float32) {
	return flat[:len(flat)-c.biases], flat[len(flat)-c.biases:]
}

func (c *convolution) Forward(pass Pass, weights, in []float32) []float32 {
	if c.kernels == nil {
		c.kernels, c.unpooled = conv.New(c.shape, c.Threads), make([][]float32, max(c.Threads, 1))
	}
	c.kernels.PrepareForward(c.split(weights))
	c.in, c.out = in, raw.Reuse(c.out, pass.Rows()*c.width)
	if c.pool != nil {
		c.pool.prepare(pass)
	}
	parallel.For(c.Threads, pass.Rows(), c.forward)
	return c.out
}

// beforePooling returns the memory that a row of out, or of its gradient, has before any pooling.
func (c *convolution) beforePooling(thread int, row []float32) []float32 {
	if c.pool == nil {
		return row
	}
	c.unpooled[thread] = raw.Reuse(c.unpooled[thread], c.pool.in.Len())
	return c.unpooled[thread]
}

func (c *convolution) convolveRow(row, thread int) {
	out := rowOf(c.out, row, c.width)
	image := c.beforePooling(thread, out)
	c.kernels.Forward(thread, image, rowOf(c.in, row, c.shape.In.Len()))
	if c.pool != nil {
		c.pool.poolRow(row, thread, out, image)
	}
	if c.relu {
		vec.ReLU(out, out)
	}
}

func (c *convolution) Backward(pass Pass, weights, outGrad, stored []float32) []float32 {
	c.bounds, c.outGrad, c.resume = pass.Bounds, outGrad, stored != nil
	if c.relu {
		parallel.For(c.Threads, chunks(outGrad), c.rectify)
	}
	if c.InputGradient {
		weight, _ := c.split(weights)
		c.kernels.PrepareBackward(weight)
		c.inGrad = raw.Reuse(c.inGrad, len(c.in))
	}
	shards := len(pass.Bounds) - 1
	c.reserve(pass, len(weights))
	c.gradients = c.gradients[:0]
	for s := range shards {
		c.gradients = append(c.gradients, c.of(s, stored))
	}
	// Enough parts that every thread gets the same number of them, where the channels allow.
	for c.parts = 1; c.parts*shards%max(c.Threads, 1) != 0 && c.parts < c.shape.Channels/gemm.Unit; {
		c.parts++
	}
	parallel.For(c.Threads, shards*c.parts, c.backward)
	return c.inGrad
}

// differentiate finds one part of a shard's gradient, and the input gradients of some of its rows.
func (c *convolution) differentiate(task, thread int) {
	shard, part, channels := task/c.parts, task%c.parts, c.shape.Channels
	edge := func(part int) int { return min(channels, gemm.Padded(channels*part/c.parts)) }
	weightGrad, biasGrad := c.split(c.gradients[shard])
	c.kernels.BeginLearning(thread, weightGrad, edge(part), edge(part+1), c.resume)
	for row := c.bounds[shard]; row < c.bounds[shard+1]; row++ {
		outGrad, inWidth := rowOf(c.outGrad, row, c.width), c.shape.In.Len()
		if part == 0 && c.biases > 0 { // pooling keeps the sum of a channel's gradient
			kernel.AddRows(biasGrad, outGrad, channels)
		}
		image := c.beforePooling(thread, outGrad)
		if c.pool != nil {
			c.pool.unpoolRow(row, thread, image, outGrad)
		}
		c.kernels.Learn(thread, rowOf(c.in, row, inWidth), image)
		if c.InputGradient && row%c.parts == part {
			c.kernels.Backward(thread, rowOf(c.inGrad, row, inWidth), image)
		}
	}
	c.kernels.EndLearning(thread)
}

// absorbed stands for a layer whose work a convolution does.
type absorbed struct {
	flatten
	shape []int
}

func (a absorbed) Shape() []int { return a.shape }

// absorb returns next or, if the convolution that ends the chain takes over its work, what stands for it.
func (c *Chain) absorb(next Layer) Layer {
	for _, l := range slices.Backward(c.links) {
		if before, ok := l.Layer.(*convolution); ok && before.absorb(next) {
			return absorbed{shape: next.Shape()}
		}
		if _, ok := l.Layer.(absorbed); !ok {
			break
		}
	}
	return next
}
