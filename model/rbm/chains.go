package rbm

import (
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// chains are those of persistent CD: the hidden units of one chain for each place in a batch.
// The shard that has a place advances its chain, and the step's sum gathers them all.
type chains struct {
	current  []float32 // in the state
	advanced model.Gathered
	cursor   int // where the next row's chain begins
	moving   int // numbers that the step advances: a short batch leaves the last chains as they are
}

// Buffers implements model.Buffered.
func (m *machine) Buffers() []model.Buffer {
	if !m.Persistent {
		return nil
	}
	return []model.Buffer{{Name: "chains", Type: tensor.Float32, Shape: []int{m.env.Batch, m.Hidden}, Private: true}}
}

// InitBuffers starts every chain with its hidden units off.
func (*machine) InitBuffers([]tensor.Tensor) {}

// UseBuffers implements model.Buffered.
func (m *machine) UseBuffers(buffers []tensor.Tensor) error {
	if m.Persistent {
		m.current = tensor.Values[float32](buffers[0])
	}
	return nil
}

// StatisticsLen implements model.Tracker.
func (m *machine) StatisticsLen() int {
	if !m.Persistent {
		return 0
	}
	return m.env.Batch * m.Hidden
}

// Statistics implements model.Tracker.
func (m *machine) Statistics() tensor.Folder { return &m.advanced }

// Track implements model.Tracker.
func (m *machine) Track(next []tensor.Tensor, sum []float32) {
	copy(tensor.Values[float32](next[0]), sum[:m.moving])
}

func (m *machine) beginChains(batch model.Batch) {
	if !m.Persistent {
		return
	}
	m.cursor, m.moving = batch.Plan.ShardStart(batch.Step, batch.First)*m.Hidden, batch.Plan.BatchRows(batch.Step)*m.Hidden
	m.advanced.Values, m.advanced.Bounds = raw.Reuse(m.advanced.Values, m.StatisticsLen()), append(m.advanced.Bounds[:0], m.cursor)
	for s, shard := range batch.Shards {
		m.advanced.Bounds = append(m.advanced.Bounds, m.advanced.Bounds[s]+len(shard)*m.Hidden)
	}
}

// resumeChains fills hidden with the next rows' chains, and keepChains takes them back.
func (c *chains) resumeChains(hidden []float32) { copy(hidden, c.current[c.cursor:]) }
func (c *chains) keepChains(hidden []float32)   { c.cursor += copy(c.advanced.Values[c.cursor:], hidden) }
