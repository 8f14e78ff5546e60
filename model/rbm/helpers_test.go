package rbm

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a machine with data, weights and chains, and a ring's way of adding shards.
type rig struct {
	*machine
	set     *data.Set
	plan    data.Plan
	weights []float32
	buffers []tensor.Tensor
}

func envFor(inputs []float32, shape ...int) model.Env {
	schema := &data.Schema{Shape: shape, Task: data.Unsupervised}
	set := must(data.NewSet(schema, tensor.Of("", inputs, len(inputs)/schema.Width(), schema.Width()), tensor.Tensor{}))
	return model.Env{Schema: schema, Data: &data.Dataset{Schema: schema, Train: set}, Seed: 1, Threads: 1, Shards: 4, Batch: set.Rows()}
}

func newRig(o options, env model.Env) *rig {
	r := &rig{machine: must(o.Build(env)).(*machine), set: env.Data.Train}
	r.plan, r.weights = data.NewPlan(r.set.Rows(), env.Batch, env.Shards, env.Seed, true), make([]float32, tensor.TotalLen(r.Parameters()))
	r.Init(r.weights)
	for _, buffer := range r.Buffers() {
		r.buffers = append(r.buffers, tensor.New(buffer.Info))
	}
	return must(r, r.UseBuffers(r.buffers))
}

func uniform(n int, lo, hi float32) []float32 {
	values := make([]float32, n)
	random.New(1, "test", uint64(n)).Uniform(values, lo, hi)
	return values
}

func (r *rig) batch(step int64, from, to int) model.Batch {
	batch := model.Batch{Set: r.set, Step: step, First: from, Plan: r.plan}
	for s := from; s < to; s++ {
		batch.Shards = append(batch.Shards, r.plan.Shard(nil, step, s))
	}
	return batch
}

// step advances the chains, and returns the summed gradient. Each worker holds some shards and folds them in blocks.
func (r *rig) step(step int64, perWorker, block int) ([]float32, []model.Loss) {
	n := len(r.weights)
	sum, losses := conform.Sum(r.machine, r.weights, r.batch(step, 0, r.env.Shards), perWorker, block)
	if r.Persistent {
		r.Track(r.buffers, sum[n:])
	}
	return sum[:n], losses
}
