// Package conv convolves and pools images whose channels come last, one image at a
// time, so that it stays in cache. Patches are read where they lie, through tables of offsets.
//
// Each result is one chain of fused multiply-adds, and zeros are skipped under the rules
// of package gemm, so bits depend on neither the instruction set nor the path taken.
// The chain of an output starts at the bias. It and the chain of an input's gradient run over
// spans of 64 channels, within a span over pixels in reading order, and then over its channels.
// The chain of a weight's gradient runs over images, and within one over pixels.
package conv

import (
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/raw"
)

// Image is the size of an image.
type Image struct{ Channels, Height, Width int }

// Pixels returns the height times the width.
func (i Image) Pixels() int { return i.Height * i.Width }

// Len returns the numbers in the image.
func (i Image) Len() int { return i.Channels * i.Pixels() }

// at returns the offset of a pixel.
func (i Image) at(y, x int) int { return (y*i.Width + x) * i.Channels }

// grid returns the offsets of so many rows and columns of pixels, which lie step apart.
func (i Image) grid(y, x, rows, cols, step int) gemm.Table {
	return gemm.Grid(i.at(y, x), gemm.Axis{Count: rows, Step: i.at(step, 0)}, gemm.Axis{Count: cols, Step: i.at(0, step)})
}

// Shape describes a convolution, as nn.Conv2d does. Padding must be less than Kernel.
type Shape struct {
	In                                Image
	Channels, Kernel, Stride, Padding int
}

// Out returns the size of the output.
func (s Shape) Out() Image {
	side := func(in int) int { return (in+2*s.Padding-s.Kernel)/s.Stride + 1 }
	return Image{s.Channels, side(s.In.Height), side(s.In.Width)}
}

// Filter returns the number of weights for each output channel.
func (s Shape) Filter() int { return s.In.Channels * s.Kernel * s.Kernel }

// Conv computes a convolution and its gradients. Weights are in PyTorch's order.
// Calls that name different threads may overlap.
type Conv struct {
	shape             Shape
	forward, backward *sweep
	patches           patches
	threads           []*thread
}

// thread is the working memory of one thread.
type thread struct {
	gemm.Indexer
	forward, backward sheets
	learning          learning
}

// New returns a Conv for so many threads.
func New(s Shape, threads int) *Conv {
	c := &Conv{shape: s}
	c.forward = newSweep(s.In, s.Out(), placing{kernel: s.Kernel, spread: 1, step: s.Stride, crop: s.Kernel - 1 - s.Padding})
	c.patches = newPatches(s, c.forward.padded)
	for range max(threads, 1) {
		c.threads = append(c.threads, new(thread))
	}
	return c
}

// PrepareForward takes the parameters for the next calls of Forward. Bias may be empty.
func (c *Conv) PrepareForward(weights, bias []float32) {
	// Seen from the input, the filters are turned upside down and left to right.
	taps := c.shape.Kernel * c.shape.Kernel
	c.forward.load(weights, bias, taps-1, taps, -1, c.shape.Filter())
}

// Forward convolves one image.
func (c *Conv) Forward(thread int, out, in []float32) {
	t := c.threads[thread]
	c.forward.run(&t.Indexer, &t.forward, out, in)
}

// PrepareBackward takes the weights for the next calls of Backward.
func (c *Conv) PrepareBackward(weights []float32) {
	s := c.shape
	if c.backward == nil {
		c.backward = newSweep(s.Out(), s.In, placing{kernel: s.Kernel, spread: s.Stride, step: 1, crop: s.Padding})
	}
	c.backward.load(weights, nil, 0, s.Filter(), 1, s.Kernel*s.Kernel)
}

// Backward finds the gradient of one input image from that of its output.
func (c *Conv) Backward(thread int, inGrad, outGrad []float32) {
	t := c.threads[thread]
	c.backward.run(&t.Indexer, &t.backward, inGrad, outGrad)
}

// once returns buffer, or at first so many zeros with room to read a vector past them.
func once(buffer *[]float32, length int) []float32 {
	if *buffer == nil {
		*buffer = raw.Make[float32](length + gemm.Unit)
	}
	return *buffer
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
