package gpt

import (
	"math"
	"testing"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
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

func (p problem) batch(sizes ...int) model.Batch {
	return model.Batch{Set: p.set, Shards: conform.Shards(sizes...)}
}

// step is one worker's part of a step.
func (p problem) step(m model.Model, batch model.Batch, sum []float32, losses []model.Loss) {
	conform.Fold(must(m.Gradient(p.weights, batch, losses)), sum, 16<<10, len(losses), true)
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
