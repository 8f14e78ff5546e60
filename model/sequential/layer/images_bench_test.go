package layer

import (
	"fmt"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

// BenchmarkImageLayers times Forward and Backward of 64 rows in four shards, on inputs and
// gradients without zeros. PyTorch's side is bench/peers/image_layers.py.
func BenchmarkImageLayers(b *testing.B) {
	for _, c := range []struct {
		name, layers string
		shape        []int
	}{
		{"conv5-1to32", "{conv: {channels: 32, kernel: 5, padding: 2}}", []int{1, 28, 28}},
		{"conv5-32to64", "{conv: {channels: 64, kernel: 5, padding: 2}}", []int{32, 14, 14}},
		{"conv3-3to32", "{conv: {channels: 32, kernel: 3, padding: 1}}", []int{3, 32, 32}},
		{"conv3-64to64", "{conv: {channels: 64, kernel: 3, padding: 1}}", []int{64, 16, 16}},
		{"conv3-256to256", "{conv: {channels: 256, kernel: 3, padding: 1}}", []int{256, 4, 4}},
		{"conv3-stride2", "{conv: {channels: 64, kernel: 3, stride: 2, padding: 1}}", []int{32, 32, 32}},
		{"conv3-odd", "{conv: {channels: 50, kernel: 3}}", []int{20, 13, 17}},
		{"conv1-128to64", "{conv: {channels: 64, kernel: 1}}", []int{128, 8, 8}},
		{"max_pool", "{max_pool: 2}", []int{32, 28, 28}},
		{"avg_pool", "{avg_pool: 2}", []int{32, 28, 28}},
		{"dropout", "{dropout: 0.4}", []int{1024}},
		{"batch_norm-flat", "batch_norm", []int{1024}},
		{"batch_norm", "batch_norm", []int{32, 28, 28}},
		{"group_norm", "{group_norm: 8}", []int{32, 28, 28}},
		{"instance_norm", "instance_norm", []int{32, 28, 28}},
		{"switchable_norm", "switchable_norm", []int{32, 28, 28}},
	} {
		for _, threads := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/threads=%d", c.name, threads), func(b *testing.B) {
				// Three channels or fewer are a network's input.
				timeChain(b, c.layers, Place{Input: c.shape, ChannelsLast: len(c.shape) == 3, InputGradient: c.shape[0] > 3, Threads: threads})
			})
		}
	}
}

func timeChain(b *testing.B, layers string, at Place) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	var plain any
	var specs []Spec
	check(yaml.Unmarshal([]byte("["+layers+"]"), &plain))
	check(option.Decode(plain, &specs))
	chain, err := NewChain(specs, at)
	check(err)
	var buffers []tensor.Tensor
	for _, info := range chain.traits.Buffers() {
		buffers = append(buffers, tensor.New(info))
	}
	chain.traits.UseBuffers(buffers)

	const rows = 64
	pass := Pass{Bounds: []int{0, 16, 32, 48, rows}, Training: true, IDs: make([]int, rows)}
	for range 4 {
		pass.Statistics = append(pass.Statistics, make([]float32, chain.traits.StatisticsLen()))
	}
	weights, in := raw.Make[float32](tensor.TotalLen(chain.Parameters())), raw.Make[float32](rows*width(at.Input))
	grad, spent := raw.Make[float32](rows*width(chain.Shape())), raw.Make[float32](rows*width(chain.Shape()))
	chain.Init(weights)
	random.New(1, "in").Uniform(in, -1, 1)
	random.New(1, "grad").Uniform(grad, -1, 1)
	best := time.Hour
	for b.Loop() {
		copy(spent, grad)
		began := time.Now()
		chain.Forward(pass, weights, in)
		chain.Backward(pass, weights, spent, nil)
		best = min(best, time.Since(began))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(best.Seconds()*1e6, "best-µs")
}
