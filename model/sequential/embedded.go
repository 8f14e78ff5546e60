package sequential

import (
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor"
)

// embedded is a network behind embeddings of a table's columns. Their weights follow the network's.
type embedded struct {
	*network
	table  *layer.Table
	seed   uint64
	shards int // of the job

	vectors      []float32 // the table's weights, in the call under way
	gradient     tensor.Joined
	batch, shard []int // rows
}

func (o options) buildEmbedded(env model.Env) (model.Model, error) {
	table, err := layer.NewTable(*o.Embeddings, env.Schema)
	if err != nil {
		return nil, option.At("embeddings", err)
	}
	behind := *env.Schema
	behind.Shape, behind.Vocabulary, env.Schema = []int{table.Width()}, 0, &behind
	built, err := o.buildNetwork(env)
	if err != nil {
		return nil, err
	}
	n := built.(*network)
	e := &embedded{network: n, table: table, seed: env.Seed, shards: env.Shards}
	e.gradient = tensor.Joined{HeadLen: tensor.TotalLen(n.Parameters()), Tail: table}
	n.read = func(dst []float32, rows []int) { table.Read(dst, e.vectors, n.set, rows) }
	n.takeInputGradient = table.Take
	return e, nil
}

func (e *embedded) Parameters() []tensor.Info {
	return slices.Concat(e.network.Parameters(), e.table.Parameters())
}

func (e *embedded) HasCurvature() bool { return false }

func (e *embedded) Scratch(shards, rows int) int64 {
	return e.network.Scratch(shards, rows) + e.table.Scratch(shards*rows)
}

// split keeps the table's part of weights, and returns the network's.
func (e *embedded) split(weights []float32) []float32 {
	e.vectors = weights[e.gradient.HeadLen:]
	return weights[:e.gradient.HeadLen]
}

func (e *embedded) Init(weights []float32) {
	e.network.Init(e.split(weights))
	e.table.Init(e.vectors, e.seed)
}

func (e *embedded) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (_ tensor.Folder, err error) {
	e.table.Begin(batch.Shards)
	if e.gradient.Head, err = e.network.Gradient(e.split(weights), batch, losses); err != nil {
		return nil, err
	}
	e.table.End(batch.Set)
	return &e.gradient, nil
}

func (e *embedded) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (model.Loss, error) {
	return e.network.Evaluate(e.split(weights), set, rows, outputs)
}

// Penalize implements model.Penalized. Every worker goes through the whole batch, in the same order.
func (e *embedded) Penalize(weights, gradient []float32, batch model.Batch, weight float64) float64 {
	if e.table.L2 == 0 {
		return 0
	}
	e.batch = e.batch[:0]
	for s := range e.shards {
		e.shard = batch.Plan.Shard(e.shard, batch.Step, s)
		e.batch = append(e.batch, e.shard...)
	}
	from := e.gradient.HeadLen
	return e.table.Penalize(weights[from:], gradient[from:], batch.Set, e.batch, weight)
}
