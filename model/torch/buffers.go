package torch

import (
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// Every shard starts from the state's buffers. Its statistics are, in this order, a flag for each
// parameter that has a gradient, and a term for each buffer that changes. For a mean that is the
// shard's share of the change. Otherwise the last shard alone gives the buffer's bytes, two to
// a float32, which the sum carries exactly whatever their type.

func (b buffer) statisticsLen() int {
	switch b.Merge {
	case mean:
		return b.Len()
	case last:
		return (b.size() + 1) / 2
	}
	return 0
}

// Buffers implements model.Buffered.
func (m *module) Buffers() []model.Buffer {
	declared := make([]model.Buffer, len(m.description.Buffers))
	for i, b := range m.description.Buffers {
		declared[i].Info = b.Info
	}
	return declared
}

// Fixed implements model.Hosted.
func (m *module) Fixed(buffer int) bool { return m.description.Buffers[buffer].Merge == fixed }

// InitBuffers implements model.Buffered. Before Probe it is called only for buffers that a file is about to replace.
func (m *module) InitBuffers(buffers []tensor.Tensor) {
	for i := 0; i < len(buffers) && m.child != nil; i++ {
		copy(buffers[i].Bytes, m.memory[m.Layout.InitialBuffers+m.description.Buffers[i].Offset:])
	}
}

// UseBuffers implements model.Buffered.
func (m *module) UseBuffers(buffers []tensor.Tensor) error {
	m.buffers, m.newBuffers = buffers, true
	return nil
}

// StatisticsLen implements model.Tracker.
func (m *module) StatisticsLen() int {
	n := len(m.description.Parameters)
	for _, b := range m.description.Buffers {
		n += b.statisticsLen()
	}
	return n
}

// Statistics implements model.Tracker.
func (m *module) Statistics() tensor.Folder { return &m.statistics }

// collect works out the statistics of a held shard from what the child left in its slot.
func (m *module) collect(shard int, batch model.Batch) {
	terms, rows := m.statistics.Zeroed(shard, m.StatisticsLen()), len(batch.Shards[shard])
	if rows == 0 {
		return
	}
	terms = terms[copy(terms, m.floats(m.slot(shard)+m.Layout.Used, len(m.description.Parameters))):]
	share := float32(rows) / float32(batch.Plan.BatchRows(batch.Step))
	for i, b := range m.description.Buffers {
		at, n := m.slot(shard)+m.Layout.After+b.Offset, b.statisticsLen()
		switch {
		case b.Merge == mean:
			before := tensor.Values[float32](m.buffers[i])
			for j, after := range m.floats(at, n) {
				terms[j] = share * (after - before[j])
			}
		case b.Merge == last && batch.First+shard == m.env.Shards-1:
			for j, pair := range raw.As[uint16](m.memory[at:][:2*n]) {
				terms[j] = float32(pair)
			}
		}
		terms = terms[n:]
	}
}

// Track implements model.Tracker.
func (m *module) Track(next []tensor.Tensor, sum []float32) {
	m.unused = m.unused[:0]
	for _, users := range sum[:len(m.description.Parameters)] {
		m.unused = append(m.unused, users == 0)
	}
	sum = sum[len(m.unused):]
	for i, b := range m.description.Buffers {
		switch b.Merge {
		case mean:
			values := tensor.Values[float32](next[i])
			for j := range values {
				values[j] += sum[j]
			}
		case last:
			for j := range next[i].Bytes {
				next[i].Bytes[j] = byte(uint16(sum[j/2]) >> (j % 2 * 8))
			}
		}
		sum = sum[b.statisticsLen():]
	}
}

// Unused implements model.Hosted.
func (m *module) Unused(parameter int) bool { return m.unused[parameter] }
