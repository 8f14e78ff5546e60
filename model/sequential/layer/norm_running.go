package layer

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// runningBuffers is how many tensors a running has.
const runningBuffers = 3

// running is a layer's moving averages of the mean and the variance of the global batch.
type running struct {
	prefix           string
	channels, pixels int
	momentum         float64
	offset           int       // of its part of the statistics
	mean, variance   []float32 // of the buffers in use
}

func (r *running) buffers() []tensor.Info {
	return []tensor.Info{
		{Name: r.prefix + "running_mean", Type: tensor.Float32, Shape: []int{r.channels}},
		{Name: r.prefix + "running_var", Type: tensor.Float32, Shape: []int{r.channels}},
		{Name: r.prefix + "num_batches_tracked", Type: tensor.Int64, Shape: []int{}},
	}
}

func moments(buffers []tensor.Tensor) (mean, variance []float32) {
	return tensor.Values[float32](buffers[0]), tensor.Values[float32](buffers[1])
}

func (r *running) initialize(buffers []tensor.Tensor) {
	_, variance := moments(buffers)
	vec.Fill(variance, 1)
}

func (r *running) end() int { return r.offset + 1 + 2*r.channels }

// split views the statistics: the number of rows, and the sums over rows of a channel's mean distance
// and mean squared distance from its running mean. Measuring from there keeps the variance exact.
func (r *running) split(statistics []float32) (rows *float32, distances, squares []float32) {
	own := statistics[r.offset:r.end()]
	return &own[0], own[1:][:r.channels], own[1+r.channels:]
}

// measure adds to a shard's statistics, from the mean and the variance of each of its rows' channels.
func (r *running) measure(statistics, means, variances, scratch []float32) {
	rows, distances, squares := r.split(statistics)
	*rows += float32(len(means) / r.channels)
	kernel.FillRows(scratch, r.mean, r.channels)
	vec.SubTo(scratch, means, scratch)
	kernel.AddRows(distances, scratch, r.channels)
	vec.Mul(scratch, scratch)
	vec.Add(scratch, variances)
	kernel.AddRows(squares, scratch, r.channels)
}

func (r *running) track(next []tensor.Tensor, statistics []float32) {
	count, distances, squares := r.split(statistics)
	if *count == 0 {
		return
	}
	mean, variance := moments(next)
	rows := float64(*count)
	values := float64(rows * float64(r.pixels))
	for c := range mean {
		distance := float64(distances[c]) / rows
		mean[c] += float32(r.momentum * distance)
		if values > 1 { // one value has no variance
			unbiased := max(0, float64(squares[c])/rows-float64(distance*distance)) * values / (values - 1)
			variance[c] += float32(r.momentum * (unbiased - float64(variance[c])))
		}
	}
	vec.Flush(variance)
	tensor.Values[int64](next[2])[0]++
}
