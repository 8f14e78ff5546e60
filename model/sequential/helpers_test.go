package sequential

import (
	"math"
	"strconv"
	"testing"

	"github.com/goccy/go-yaml"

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

func parse(text string) (options map[string]any) {
	if err := yaml.Unmarshal([]byte(text), &options); err != nil {
		panic(err)
	}
	return options
}

func schemaFor(task data.Task, shape []int, outputs int) *data.Schema {
	schema := &data.Schema{Shape: shape, Task: task, Targets: outputs, Vocabulary: 1} // a case of ids says how many it has
	if task == data.Classification {
		schema.Targets = 1
		for class := range outputs {
			schema.Classes = append(schema.Classes, strconv.Itoa(class))
		}
	}
	return schema
}

func newSet(schema *data.Schema, inputs, labels []float32) *data.Set {
	rows := len(labels) / schema.Targets
	labelTensor := tensor.Of("", labels, rows, schema.Targets)
	if schema.Task == data.Classification {
		classes := make([]int32, rows)
		for i, label := range labels {
			classes[i] = int32(label)
		}
		labelTensor = tensor.Of("", classes, rows, 1)
	}
	return must(data.NewSet(schema, tensor.Of("", inputs, rows, schema.Width()), labelTensor))
}

// problem is a model, its weights and some data.
type problem struct {
	options model.Options
	schema  *data.Schema
	set     *data.Set
	weights []float32
	buffers []tensor.Tensor // nil for those of step 0
}

// randomProblem makes half of the inputs zero, as in images of clothes or digits.
func randomProblem(text string, shape []int, outputs, rows int) problem {
	p := problem{options: must(model.Decode(parse(text)))}
	p.schema = schemaFor(p.options.Task(), shape, outputs)
	inputs, labels := make([]float32, rows*p.schema.Width()), make([]float32, rows*p.schema.Targets)
	random.New(1, "inputs").Uniform(inputs, -1, 1)
	for i := range inputs {
		if random.New(1, "zeros").Float32(uint64(i)) < 0.5 {
			inputs[i] = 0
		}
	}
	random.New(1, "labels").Uniform(labels, 0, float32(outputs)-0.01)
	p.set = newSet(p.schema, inputs, labels)
	m := p.build(1)
	p.weights = raw.Make[float32](tensor.TotalLen(m.Parameters()))
	m.Init(p.weights)
	return p
}

func (p problem) build(threads int) model.Model {
	m := must(p.options.Build(model.Env{Schema: p.schema, Seed: 1, Threads: threads}))
	if tracker, ok := m.(model.Tracker); ok {
		if p.buffers == nil {
			p.buffers = conform.FirstBuffers(tracker)
		}
		if err := tracker.UseBuffers(p.buffers); err != nil {
			panic(err)
		}
	}
	return m
}

// tracked returns the buffers after one step on the shards.
func (p problem) tracked(shards [][]int) (next []tensor.Tensor) {
	m := p.build(1).(model.Tracker)
	sum, _ := p.sum(m, shards, len(shards), len(p.weights))
	next = conform.FirstBuffers(m)
	for i, buffer := range p.buffers {
		copy(next[i].Bytes, buffer.Bytes)
	}
	m.Track(next, sum[len(p.weights):])
	return next
}

func (p problem) batch(shards [][]int) model.Batch { return model.Batch{Set: p.set, Shards: shards} }

func (p problem) sum(m model.Model, shards [][]int, perWorker, block int) ([]float32, []model.Loss) {
	return conform.Sum(m, p.weights, p.batch(shards), perWorker, block)
}

func (p problem) subject(batches ...[][]int) conform.Subject {
	s := conform.Subject{Build: func(threads int) (model.Model, error) { return p.build(threads), nil }, Weights: p.weights, Small: p.batch(conform.Shards(3, 3, 1)[1:])}
	for _, shards := range batches {
		s.Batches = append(s.Batches, p.batch(shards))
	}
	return s
}

// mean returns the batch's gradient and loss.
func (p problem) mean(shards [][]int) (gradient []float64, loss float64) {
	sum, losses := p.sum(p.build(1), shards, len(shards), len(p.weights))
	total := conform.Total(losses)
	for _, x := range sum[:len(p.weights)] {
		gradient = append(gradient, float64(x)/total.Weight)
	}
	return gradient, total.Sum / total.Weight
}

func widen(values []float32) (wide []float64) {
	for _, x := range values {
		wide = append(wide, float64(x))
	}
	return wide
}

func wantClose(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s has %d numbers, want %d", what, len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) <= tolerance*max(1, math.Abs(want[i]))) {
			t.Fatalf("%s: number %d is %v, want %v", what, i, got[i], want[i])
		}
	}
}

func wantBits(t *testing.T, what string, got, want []float32) {
	t.Helper()
	if err := conform.Differs(got, want); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}
