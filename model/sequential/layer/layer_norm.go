package layer

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("layer_norm", &layerNormOptions{Eps: 1e-5}) }

type layerNormOptions struct {
	// Dims is how many of the input's last dimensions are normalized together, or 0 for all.
	Dims int     `json:"dims,omitempty" range:"[1,inf)"`
	Eps  float64 `json:"eps" range:"[1e-30,1]"`
}

func (o *layerNormOptions) Build(at Place) (Layer, error) {
	if o.Dims > len(at.Input) {
		return nil, fmt.Errorf("layer_norm is to normalize the last %d dimensions, but its input has the shape %v: set `dims` to %d or less, or leave it out",
			o.Dims, at.Input, len(at.Input))
	}
	n := &layerNorm{Place: at, shape: at.Input, eps: float32(o.Eps)}
	if o.Dims > 0 {
		n.shape = at.Input[len(at.Input)-o.Dims:]
	}
	n.width = width(n.shape)
	n.vectors = width(at.Input) / n.width
	n.forward = func(i, _ int) { n.normalize(n.groups.group(i)) }
	n.backward = func(i, _ int) { n.findInputGradient(n.groups.group(i)) }
	n.learn = func(shard, _ int) { n.findOwnGradient(shard) }
	return n, nil
}

// layerNorm is nn.LayerNorm. To its kernels, each vector that it normalizes is a row.
type layerNorm struct {
	Place
	shardSums
	shape          []int // of a vector
	width, vectors int   // numbers in a vector, and vectors in a row of the pass
	eps            float32

	// The pass in progress.
	groups                   rowGroups
	bounds                   []int
	weight, bias, stored     []float32
	in, out, grad            []float32
	mean, scale, level, tilt []float32 // for each vector

	forward, backward, learn func(i, thread int)
}

func (n *layerNorm) Shape() []int { return n.Input }
func (n *layerNorm) Scratch() int { return n.vectors * (n.width + 4) }

func (n *layerNorm) Parameters() []tensor.Info {
	return []tensor.Info{
		{Name: n.Prefix + "weight", Type: tensor.Float32, Shape: n.shape},
		{Name: n.Prefix + "bias", Type: tensor.Float32, Shape: n.shape},
	}
}

func (n *layerNorm) Init(weights []float32) {
	vec.Fill(weights[:n.width], 1)
	clear(weights[n.width:])
}

func (n *layerNorm) Forward(pass Pass, weights, in []float32) []float32 {
	count := pass.Rows() * n.vectors
	n.groups, n.weight, n.bias = rowGroups{count, n.width}, weights[:n.width], weights[n.width:]
	n.in, n.out, n.mean, n.scale = in, raw.Reuse(n.out, len(in)), raw.Reuse(n.mean, count), raw.Reuse(n.scale, count)
	parallel.For(n.Threads, n.groups.count(), n.forward)
	return n.out
}

func (n *layerNorm) normalize(r rowRange) {
	in, mean, scale, share := r.of(n.in), r.each(n.mean), r.each(n.scale), 1/float32(n.width)
	kernel.RowSum(mean, in, n.width)
	vec.Scale(mean, share)
	kernel.RowSpread(scale, in, mean, n.width)
	kernel.InverseRoot(scale, scale, share, n.eps)
	kernel.LayerNorm(r.of(n.out), in, mean, scale, n.weight, n.bias, n.width)
}

func (n *layerNorm) Backward(pass Pass, _, outGrad, stored []float32) []float32 {
	n.grad, n.bounds, n.stored = outGrad, pass.Bounds, stored
	n.reserve(pass, 2*n.width)
	parallel.For(min(n.Threads, n.groups.count()), len(pass.Bounds)-1, n.learn)
	if !n.InputGradient {
		return nil
	}
	n.level, n.tilt = raw.Reuse(n.level, len(n.mean)), raw.Reuse(n.tilt, len(n.mean))
	parallel.For(n.Threads, n.groups.count(), n.backward)
	return outGrad
}

func (n *layerNorm) findOwnGradient(shard int) {
	r, sums := rowRange{n.bounds[shard] * n.vectors, n.bounds[shard+1] * n.vectors, n.width}, n.of(shard, n.stored)
	kernel.LayerNormLearn(sums[:n.width], sums[n.width:], r.of(n.grad), r.of(n.in), r.each(n.mean), r.each(n.scale), n.width)
}

func (n *layerNorm) findInputGradient(r rowRange) {
	grad, in, mean, scale, level, tilt := r.of(n.grad), r.of(n.in), r.each(n.mean), r.each(n.scale), r.each(n.level), r.each(n.tilt)
	kernel.LayerNormSums(level, tilt, grad, in, mean, scale, n.weight, n.width)
	vec.Scale(level, -1/float32(n.width))
	vec.Scale(tilt, -1/float32(n.width))
	kernel.LayerNormGrad(grad, grad, in, mean, scale, n.weight, level, tilt, n.width)
}
