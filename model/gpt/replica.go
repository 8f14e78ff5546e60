package gpt

import (
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor/vec"
)

// softmaxTokens is how many tokens' logits a thread takes at a time.
const softmaxTokens = 32

// replica is a network with the memory of one pass. Several can work on different shards at once.
type replica struct {
	chain            *layer.Chain
	context, threads int

	// The pass in progress.
	pass                            layer.Pass
	rows                            []int
	tokens, logits, grad, logSumExp []float32
	targets                         []int32
	softmax                         func(i, thread int)
}

func newReplica(chain *layer.Chain, context, threads int) *replica {
	r := &replica{chain: chain, context: context, threads: threads}
	r.softmax = func(i, _ int) {
		from, to := i*softmaxTokens, min((i+1)*softmaxTokens, len(r.tokens))
		vec.Softmax(r.grad[from*vocabulary:to*vocabulary], r.logits[from*vocabulary:to*vocabulary], vocabulary, r.logSumExp[from:to])
	}
	return r
}

// forward finds the logits of the shards' tokens, and the loss's gradient for them.
// It adds each token's loss to its shard's, in order, so slicing a shard changes no bit.
func (r *replica) forward(weights []float32, set *data.Set, losses []model.Loss, shards ...[]int) {
	r.rows, r.pass.Bounds = r.rows[:0], append(r.pass.Bounds[:0], 0)
	for _, shard := range shards {
		r.rows = append(r.rows, shard...)
		r.pass.Bounds = append(r.pass.Bounds, len(r.rows)*r.context)
	}
	n := r.pass.Rows()
	r.tokens, r.targets = raw.Reuse(r.tokens, n), raw.Reuse(r.targets, n)
	r.grad, r.logSumExp = raw.Reuse(r.grad, n*vocabulary), raw.Reuse(r.logSumExp, n)
	set.Features(r.tokens, r.rows)
	set.Classes(r.targets, r.rows)

	r.logits = r.chain.Forward(r.pass, weights, r.tokens)
	parallel.For(r.threads, (n+softmaxTokens-1)/softmaxTokens, r.softmax)
	for s := range shards {
		for t := r.pass.Bounds[s]; t < r.pass.Bounds[s+1]; t++ {
			right := t*vocabulary + int(r.targets[t])
			losses[s].Sum += float64(r.logSumExp[t]) - float64(r.logits[right])
			losses[s].Weight++
			r.grad[right]--
		}
	}
}

func (r *replica) backward(weights, stored []float32, fresh bool) {
	r.pass.Fresh = fresh
	r.chain.Backward(r.pass, weights, r.grad, stored)
}

func (r *replica) logitsOf(token int) []float32 { return r.logits[token*vocabulary:][:vocabulary] }

// hits counts the tokens of the last forward whose target is the first of the likeliest bytes.
func (r *replica) hits() (count int64) {
	for t, target := range r.targets {
		logits := r.logitsOf(t)
		beaten := func(logit float32) bool { return !(logit <= logits[target]) }
		if !slices.ContainsFunc(logits, beaten) && slices.Index(logits, logits[target]) == int(target) {
			count++
		}
	}
	return count
}

// next returns the logits of the byte after text, which fits the context.
func (r *replica) next(weights []float32, text []byte) []float32 {
	r.pass.Bounds, r.tokens = append(r.pass.Bounds[:0], 0, len(text)), raw.Reuse(r.tokens, len(text))
	for i, b := range text {
		r.tokens[i] = float32(b)
	}
	r.logits = r.chain.Forward(r.pass, weights, r.tokens)
	return r.logitsOf(len(text) - 1)
}
