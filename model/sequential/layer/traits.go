package layer

import "github.com/lockstep/lockstep/tensor"

// Traits are what layers, however deeply nested, declare about their network.
type Traits struct {
	random  bool
	running []*running
	// These count the float32s that layers hold beside those for each row.
	held, heldForEachShard int64
}

// IsRandom reports whether a layer draws random numbers in training.
func (t *Traits) IsRandom() bool { return t.random }

// Held estimates how many float32s the layers hold for a pass of so many shards, beside their Scratch.
func (t *Traits) Held(shards int) int64 { return t.held + int64(shards)*t.heldForEachShard }

// Buffers declares the running statistics.
func (t *Traits) Buffers() (buffers []tensor.Info) {
	for _, r := range t.running {
		buffers = append(buffers, r.buffers()...)
	}
	return buffers
}

// InitBuffers turns tensors of zeros into the buffers of step 0.
func (t *Traits) InitBuffers(buffers []tensor.Tensor) {
	for i, r := range t.running {
		r.initialize(buffers[i*runningBuffers:])
	}
}

// UseBuffers gives the layers the buffers to read.
func (t *Traits) UseBuffers(buffers []tensor.Tensor) {
	for i, r := range t.running {
		r.mean, r.variance = moments(buffers[i*runningBuffers:])
	}
}

// StatisticsLen returns the length of each of Pass.Statistics. Unless it is 0,
// a row's output in training depends on the rest of its shard, which must then not be sliced.
func (t *Traits) StatisticsLen() int {
	if len(t.running) == 0 {
		return 0
	}
	return t.running[len(t.running)-1].end()
}

// Track updates next, a copy of the buffers, from the sum of all shards' statistics.
func (t *Traits) Track(next []tensor.Tensor, sum []float32) {
	for i, r := range t.running {
		r.track(next[i*runningBuffers:], sum)
	}
}
