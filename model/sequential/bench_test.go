package sequential

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
)

// BenchmarkStep times one worker's Gradient and Fold of four shards, at the initial
// weights, where about half of the activations are zero. Training leaves more zeros.
func BenchmarkStep(b *testing.B) {
	const (
		mlp  = "layers: [{dense: 256}, relu, {dense: 128}, relu, {dense: 100}, relu, {dense: 10}]"
		wide = "layers: [{dense: 2048}, relu, {dense: 2048}, relu, {dense: 10}]"
		cnn  = `layers: [{conv: {channels: 32, kernel: 5, padding: 2}}, relu, {max_pool: 2},
  {conv: {channels: 64, kernel: 5, padding: 2}}, relu, {max_pool: 2}, flatten, {dense: 1024}, relu, {dropout: 0.4}, {dense: 10}]`
	)
	for _, job := range []struct {
		name, model string
		rows, block int
	}{
		{"mlp", mlp, 32, 16 << 10}, {"mlp-small-batch", mlp, 8, 16 << 10}, {"mlp-long-shards", mlp, 2048, 16 << 10}, {"wide", wide, 64, 256 << 10},
		{"cnn", cnn, 16, 100 << 10},
	} {
		for _, threads := range []int{1, 2} {
			b.Run(fmt.Sprintf("%s/threads=%d", job.name, threads), func(b *testing.B) {
				const batches = 8 // so that no branch predictor learns where the zeros are
				shape := []int{784}
				if job.model == cnn {
					shape = []int{1, 28, 28}
				}
				p := randomProblem(job.model, shape, 10, batches*4*job.rows)
				m, shards := p.build(threads), conform.Shards(slices.Repeat([]int{job.rows}, batches*4)...)
				sum, losses, best := raw.Make[float32](len(p.weights)), make([]model.Loss, 4), time.Hour
				for step := 0; b.Loop(); step++ {
					began, batch := time.Now(), model.Batch{Set: p.set, Shards: shards[step%batches*4:][:4]}
					conform.Fold(must(m.Gradient(p.weights, batch, losses)), sum, job.block, 4, true)
					best = min(best, time.Since(began))
				}
				b.ReportMetric(best.Seconds()*1e6, "best-µs")
			})
		}
	}
}
