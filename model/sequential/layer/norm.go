package layer

import (
	"github.com/lockstep/lockstep/internal/kernel/conv"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// scope is the numbers that share a mean and a variance.
type scope int

const (
	overChannel scope = iota // of one row
	overGroup                // of channels of one row
	overShard                // one channel of all its rows
	mostScopes
)

// A norm keeps these sheets, each with one number for each channel of each row.
const (
	ownMeans = iota // over that channel of that row
	ownVariances
	means // by which the channel is normalized
	scales
	gains  // scale times weight
	levels // the input's gradient is outGrad*gain + (in - mean)*tilt + level
	tilts
	meanGrads
	varianceGrads
	terms // scratch
	totals
	scopeSheets // from here on, each scope's means and variances
)

// norm is batch, group, instance and switchable normalization. It sums up each channel of
// each row, works on those sums alone, and then goes over the pixels again. With several
// scopes, it mixes their means and their variances by learned weights, as in Luo, Ren,
// Peng, Zhang and Li, Differentiable Learning-to-Normalize via Switchable Normalization (2019).
type norm struct {
	Place
	shardSums
	channels, pixels int
	group            int // channels in a group
	stretch          int // numbers of an image that its kernels take at a time
	scopes           []scope
	affine           bool
	eps              float32
	running          *running // if a scope is overShard

	// The pass in progress.
	pass                       Pass
	groups                     rowGroups
	weight, bias, stored       []float32
	meanShares, varianceShares []float32 // of each scope
	in, out, grad              []float32
	sheets                     [][]float32
	stretches                  [][]float32 // for each thread
	identity                   []float32   // the weight and the bias, unless affine

	measure, blend, normalize, sumGradient, spreadGradient, findInputGradient func(i, thread int)
}

func newNorm(at Place, in conv.Image, eps float64, scopes ...scope) *norm {
	n := &norm{
		Place: at, channels: in.Channels, pixels: in.Pixels(), group: in.Channels, scopes: scopes, affine: true, eps: float32(eps),
		meanShares: []float32{1, 0, 0}, varianceShares: []float32{1, 0, 0}, sheets: make([][]float32, scopeSheets+2*len(scopes)),
	}
	n.stretch, n.stretches = stretchOf(in), make([][]float32, max(at.Threads, 1))
	n.measure, n.normalize = n.eachRow(normRow.measure), n.eachRow(normRow.normalize)
	n.sumGradient, n.findInputGradient = n.eachRow(normRow.sumGradient), n.eachRow(normRow.findInputGradient)
	n.blend = func(shard, _ int) { n.shard(shard).blend() }
	n.spreadGradient = func(shard, _ int) { n.shard(shard).spreadGradient() }
	return n
}

func (n *norm) Shape() []int { return n.Input }
func (n *norm) Scratch() int { return n.channels * (n.pixels + len(n.sheets)) }

func (n *norm) Parameters() (list []tensor.Info) {
	add := func(length int, names ...string) {
		for _, name := range names {
			list = append(list, tensor.Info{Name: n.Prefix + name, Type: tensor.Float32, Shape: []int{length}})
		}
	}
	if n.affine {
		add(n.channels, "weight", "bias")
	}
	if len(n.scopes) > 1 {
		add(len(n.scopes), "mean_weight", "var_weight")
	}
	return list
}

// split views parameters, or their gradient. The last two are empty for a single scope.
func (n *norm) split(flat []float32) (weight, bias, meanWeight, varWeight []float32) {
	mixing := flat[2*n.channels:]
	return flat[:n.channels], flat[n.channels : 2*n.channels], mixing[:len(mixing)/2], mixing[len(mixing)/2:]
}

func (n *norm) Init(weights []float32) {
	if len(weights) > 0 {
		vec.Fill(weights, 1)
		clear(weights[n.channels : 2*n.channels])
	}
}

func (n *norm) Forward(pass Pass, weights, in []float32) []float32 {
	if !n.affine {
		n.identity = raw.Reuse(n.identity, 2*n.channels)
		weights = n.identity
		n.Init(weights)
	}
	var meanWeight, varWeight []float32
	if n.weight, n.bias, meanWeight, varWeight = n.split(weights); len(n.scopes) > 1 {
		vec.Softmax(n.meanShares, meanWeight, len(n.scopes), nil)
		vec.Softmax(n.varianceShares, varWeight, len(n.scopes), nil)
	}
	n.pass, n.groups = pass, rowGroups{pass.Rows(), n.channels * n.pixels}
	n.in, n.out = in, raw.Reuse(n.out, len(in))
	for i, sheet := range n.sheets {
		n.sheets[i] = raw.Reuse(sheet, pass.Rows()*n.channels)
	}
	n.run(n.measure, n.blend, n.normalize)
	return n.out
}

func (n *norm) Backward(pass Pass, weights, outGrad, stored []float32) []float32 {
	if !n.affine && !n.InputGradient {
		return nil
	}
	n.grad, n.stored = outGrad, stored
	n.reserve(pass, len(weights))
	if !n.InputGradient {
		n.run(n.sumGradient, n.spreadGradient, nil)
		return nil
	}
	n.run(n.sumGradient, n.spreadGradient, n.findInputGradient)
	return outGrad
}

// run goes over the rows, then over the shards, and then, unless last is nil, over the rows again.
func (n *norm) run(first, shards, last func(i, thread int)) {
	parallel.For(n.Threads, n.groups.count(), first)
	parallel.For(min(n.Threads, n.groups.count()), len(n.pass.Bounds)-1, shards)
	if last != nil {
		parallel.For(n.Threads, n.groups.count(), last)
	}
}
