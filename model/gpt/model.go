package gpt

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	// sliceTokens is enough to repay packing the weights, and few enough for a layer's input to be in cache.
	sliceTokens = 256
	floatBytes  = 4
)

// transformer is a model.Measured and a model.Writer. A row of its data is a sequence.
type transformer struct {
	options
	context, threads int
	seed             uint64

	sliceRows             int
	fullShard             int // the most rows seen in a shard, so that the short batch at an epoch's end keeps the plan
	rowBytes, weightBytes int64

	// replicas share the threads equally.
	replicas []*replica
	stored   vec.Stored

	// The Gradient in progress.
	weights []float32
	batch   model.Batch
	losses  []model.Loss
	doShard func(shard, replica int)
}

func newModel(o options, env model.Env) (*transformer, error) {
	m := &transformer{options: o, context: env.Schema.Shape[0], threads: max(1, env.Threads), seed: env.Seed}
	if err := m.replicate(1); err != nil {
		return nil, err
	}
	m.sliceRows = max(1, sliceTokens/m.context)
	m.rowBytes = floatBytes * int64(m.context) * int64(m.replicas[0].chain.Scratch()+vocabulary)
	m.weightBytes = floatBytes * int64(tensor.TotalLen(m.Parameters()))
	m.doShard = func(s, replica int) {
		r, fresh := m.replicas[replica], true
		for slice := range slices.Chunk(m.batch.Shards[s], m.sliceRows) {
			r.forward(m.weights, m.batch.Set, m.losses[s:], slice)
			r.backward(m.weights, m.stored[s], fresh)
			fresh = false
		}
		if fresh {
			clear(m.stored[s])
		}
	}
	return m, nil
}

// replicate makes sure that there are exactly so many replicas.
func (m *transformer) replicate(count int) error {
	if len(m.replicas) == count {
		return nil
	}
	replicas := make([]*replica, count)
	for i := range replicas {
		chain, err := m.chain(m.context, m.seed, m.threads/count)
		if err != nil {
			return fmt.Errorf("the model is too large: reduce `width`, `blocks` or the data's `context` (%v)", err) //nolint:errorlint // its key path is no path in a job file
		}
		replicas[i] = newReplica(chain, m.context, m.threads/count)
	}
	m.replicas = replicas
	return nil
}

func (m *transformer) Parameters() []tensor.Info { return m.replicas[0].chain.Parameters() }
func (m *transformer) Outputs() int              { return vocabulary }
func (m *transformer) Init(weights []float32)    { m.replicas[0].chain.Init(weights) }

// plan picks what takes less memory: one pass over all shards, which holds every token's activations,
// or slices, which hold a gradient for each shard. The choice changes no bit.
// Slices use as many replicas as can share both the shards and the threads equally.
func (m *transformer) plan(shards, rows int) (sliced bool, replicas int, bytes int64) {
	replicas = max(1, min(shards, m.threads))
	for shards%replicas != 0 || m.threads%replicas != 0 {
		replicas--
	}
	atOnce := int64(shards*rows) * m.rowBytes
	if atOnce <= int64(shards)*m.weightBytes+int64(min(rows, m.sliceRows))*m.rowBytes {
		return false, 1, atOnce
	}
	return true, replicas, int64(shards)*m.weightBytes + int64(replicas*min(rows, m.sliceRows))*m.rowBytes
}

func (m *transformer) Scratch(shards, rows int) int64 {
	_, _, bytes := m.plan(shards, rows)
	return max(bytes, int64(m.sliceRows)*m.rowBytes) // evaluation reuses the buffers
}

func (m *transformer) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	longest := 0
	for _, shard := range batch.Shards {
		longest = max(longest, len(shard))
	}
	m.fullShard = max(m.fullShard, longest)
	sliced, replicas, _ := m.plan(len(batch.Shards), m.fullShard)
	if err := m.replicate(replicas); err != nil {
		return nil, err
	}
	clear(losses)
	if !sliced {
		r := m.replicas[0]
		r.forward(weights, batch.Set, losses, batch.Shards...)
		r.backward(weights, nil, false)
		return r.chain, nil
	}
	for len(m.stored) < len(batch.Shards) {
		m.stored = append(m.stored, raw.Make[float32](len(weights)))
	}
	m.weights, m.batch, m.losses = weights, batch, losses
	parallel.For(replicas, len(batch.Shards), m.doShard)
	return &m.stored, nil
}
