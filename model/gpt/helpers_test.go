package gpt

import (
	"math"
	"testing"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// problem is a model, its weights and some text.
type problem struct {
	options
	schema  *data.Schema
	set     *data.Set
	weights []float32
}

// newProblem takes rows of context+1 bytes, end to end.
func newProblem(o options, context int, text []byte) problem {
	p := problem{options: o, schema: &data.Schema{Task: data.NextToken, Shape: []int{context}, Targets: context, Vocabulary: vocabulary, Bytes: true}}
	p.set = must(data.NewSet(p.schema, tensor.Of("", text, len(text)/(context+1), context+1), tensor.Tensor{}))
	m := p.build(1)
	p.weights = raw.Make[float32](tensor.TotalLen(m.Parameters()))
	m.Init(p.weights)
	return p
}

func randomProblem(o options, context, rows int) problem {
	text := make([]byte, rows*(context+1))
	for i := range text {
		text[i] = byte(random.New(1, "text").Uint64(uint64(i)))
	}
	return newProblem(o, context, text)
}

func (p problem) build(threads int) *transformer {
	return must(p.Build(model.Env{Schema: p.schema, Seed: 1, Threads: threads})).(*transformer)
}

// shardsOf deals out the first rows in shards of the given sizes.
func shardsOf(sizes ...int) [][]int {
	shards, next := make([][]int, len(sizes)), 0
	for s, size := range sizes {
		for range size {
			shards[s], next = append(shards[s], next), next+1
		}
	}
	return shards
}

// addTo adds the shards' gradients as a ring does: each worker holds some shards and folds them in blocks.
func (p problem) addTo(sum []float32, losses []model.Loss, m model.Model, shards [][]int, perWorker, block int) {
	for from := 0; from < len(shards); from += perWorker {
		to := min(from+perWorker, len(shards))
		folder := must(m.Gradient(p.weights, model.Batch{Set: p.set, Shards: shards[from:to]}, losses[from:to]))
		for at := 0; at < len(sum); at += block {
			folder.Fold(sum[at:min(at+block, len(sum))], at, tensor.Run{To: to - from}, from == 0)
		}
	}
}

func (p problem) sum(m model.Model, shards [][]int, perWorker int) ([]float32, []model.Loss) {
	sum, losses := make([]float32, len(p.weights)), make([]model.Loss, len(shards))
	p.addTo(sum, losses, m, shards, perWorker, 1000)
	return sum, losses
}

func total(losses []model.Loss) (all model.Loss) {
	for _, l := range losses {
		all.Sum, all.Weight = all.Sum+l.Sum, all.Weight+l.Weight
	}
	return all
}

// wantClose measures the error against the largest number wanted.
func wantClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d numbers, want %d", what, len(got), len(want))
	}
	size := 0.0
	for _, x := range want {
		size = max(size, math.Abs(float64(x)))
	}
	for i := range got {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance*size) {
			t.Fatalf("%s: number %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}
