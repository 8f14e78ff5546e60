package gpt

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

// reportBest reports the shortest run, which is the one least disturbed by other programs.
func reportBest(b *testing.B, multiplyAdds int, prepare, run func()) {
	best := time.Hour
	for b.Loop() {
		prepare()
		began := time.Now()
		run()
		best = min(best, time.Since(began))
	}
	b.ReportMetric(best.Seconds()*1e3, "best-ms")
	if multiplyAdds > 0 {
		b.ReportMetric(2*float64(multiplyAdds)/best.Seconds()/1e9, "GFLOP/s")
	}
}

// BenchmarkStep times one worker's gradient and fold of four shards. bench/peers/gpt.py is PyTorch's side.
func BenchmarkStep(b *testing.B) {
	for _, c := range []struct {
		options
		context, sequences int
	}{
		{options{4, 4, 128}, 64, 16}, {options{2, 4, 32}, 16, 16}, {options{3, 5, 100}, 50, 12},
		{options{2, 2, 128}, 1024, 4}, {options{2, 6, 384}, 256, 4}, {options{1, 8, 1024}, 32, 4},
	} {
		for _, threads := range []int{1, 2} {
			b.Run(fmt.Sprintf("blocks=%d,heads=%d,width=%d,context=%d/threads=%d", c.Blocks, c.Heads, c.Width, c.context, threads), func(b *testing.B) {
				p, shards := randomProblem(c.options, c.context, c.sequences), conform.Shards(slices.Repeat([]int{c.sequences / 4}, 4)...)
				m, sum, losses := p.build(threads), raw.Make[float32](len(p.weights)), make([]model.Loss, len(shards))
				perToken := c.Width * (c.Blocks*(12*c.Width+c.context) + vocabulary)
				reportBest(b, 3*perToken*c.context*c.sequences, func() {}, func() { p.step(m, model.Batch{Set: p.set, Shards: shards}, sum, losses) })
			})
		}
	}
}

// BenchmarkAttention times the forward and backward passes of 1,024 tokens.
func BenchmarkAttention(b *testing.B) {
	const tokens, heads = 1024, 4
	for _, c := range [][2]int{{32, 64}, {8, 16}, {20, 50}, {64, 256}, {64, 1024}} {
		size, context := c[0], c[1]
		b.Run(fmt.Sprintf("head=%d,context=%d", size, context), func(b *testing.B) {
			in, pass := raw.Make[float32](tokens*3*heads*size), layer.Pass{Bounds: []int{0, tokens}}
			random.New(1, "in").Uniform(in, -1, 1)
			a := must((&attentionOptions{heads: heads, context: context}).Build(layer.Place{Input: []int{3 * heads * size}}))
			reportBest(b, 3*tokens*context*heads*size, func() {}, func() { a.Backward(pass, nil, a.Forward(pass, nil, in), nil) })
		})
	}
}

// BenchmarkLayers times the forward and backward passes of the other layers, on 1,024 rows of 512 numbers.
func BenchmarkLayers(b *testing.B) {
	const rows, width = 1024, 512
	settings := map[string]any{"residual": []any{"flatten"}, "embedding": width}
	for _, name := range []string{"leaky_relu", "prelu", "elu", "selu", "gelu", "silu", "sigmoid", "layer_norm", "residual", "embedding"} {
		b.Run(name, func(b *testing.B) {
			at, pass := layer.Place{Input: []int{width}, InputGradient: true, Threads: 1}, layer.Pass{Bounds: []int{0, rows}}
			in, outGrad, grad := raw.Make[float32](rows*width), raw.Make[float32](rows*width), raw.Make[float32](rows*width)
			random.New(1, "in").Normal(in, 0, 1)
			if name == "embedding" {
				at.Input, at.Vocabulary, in = nil, vocabulary, in[:rows]
				random.New(1, "ids").Uniform(in, 0, vocabulary-1)
			}
			chain := must(layer.NewChain([]layer.Spec{{Options: listed(name, settings[name])}}, at))
			weights, stored := raw.Make[float32](tensor.TotalLen(chain.Parameters())), raw.Make[float32](tensor.TotalLen(chain.Parameters()))
			chain.Init(weights)
			random.New(1, "grad").Normal(outGrad, 0, 1)
			pass.Fresh = true
			restore := func() { copy(grad, outGrad) } // or it would decay to denormal numbers
			reportBest(b, 0, restore, func() {
				chain.Forward(pass, weights, in)
				chain.Backward(pass, weights, grad, stored)
			})
		})
	}
}
