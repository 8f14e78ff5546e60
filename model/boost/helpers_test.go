package boost

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

const shards = 8

var nan, inf = float32(math.NaN()), float32(math.Inf(1))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// problem is a table in memory.
type problem struct {
	categories []int // for each column; 0 for a number
	inputs     []float32
	labels     []float64
	classes    int // 0 for a regression
}

// generate returns rows with missing cells, whose numbers take so many values and whose label depends on every column.
func generate(rows, classes, values int, categories ...int) problem {
	r, p := rand.New(rand.NewPCG(uint64(rows), 1)), problem{categories: categories, classes: classes}
	for range rows {
		signal := r.NormFloat64() / 2
		for column, count := range categories {
			x := float64(r.IntN(values)-values/2) / float64(values) * 4
			if count > 0 {
				x = float64(r.IntN(1 + r.IntN(count)))
			}
			signal += math.Sin(2*x + float64(column))
			if column%3 != 1 && r.IntN(6) == 0 {
				x, signal = math.NaN(), signal+float64(column%2*2-1)
			}
			p.inputs = append(p.inputs, float32(x))
		}
		if classes > 0 {
			signal = min(max(math.Floor(signal+float64(classes)/2), 0), float64(classes-1))
		}
		p.labels = append(p.labels, signal)
	}
	return p
}

func (p problem) row(i int) []float32 { return p.inputs[i*len(p.categories):][:len(p.categories)] }

func (p problem) dataset() *data.Dataset {
	rows := len(p.labels)
	schema := &data.Schema{Shape: []int{0}, Targets: 1}
	for _, count := range p.categories {
		column := data.Column{Kind: data.Number}
		if count > 0 {
			column = data.Column{Kind: data.Category, Categories: make([]string, count)}
		}
		schema.Columns, schema.Shape[0] = append(schema.Columns, column), schema.Shape[0]+column.Width()
	}
	var labels tensor.Tensor
	if p.classes > 0 {
		schema.Task, schema.Classes, schema.ClassCounts = data.Classification, make([]string, p.classes), make([]int, p.classes)
		classes := make([]int32, rows)
		for i, label := range p.labels {
			classes[i] = int32(label)
			schema.ClassCounts[classes[i]]++
		}
		labels = tensor.Of("labels", classes, rows, 1)
	} else {
		schema.Task, schema.LabelScale = data.Regression, max(slices.Max(p.labels)-slices.Min(p.labels), 1)/4
		for _, label := range p.labels {
			schema.LabelMean += label / float64(rows)
		}
		targets := make([]float32, rows)
		for i, label := range p.labels {
			targets[i] = float32((label - schema.LabelMean) / schema.LabelScale)
		}
		labels = tensor.Of("labels", targets, rows, 1)
	}
	set := must(data.NewSet(schema, tensor.Of("inputs", p.inputs, rows, len(p.categories)), labels))
	return &data.Dataset{Schema: schema, Train: set, Eval: set}
}

type keys = map[string]any

// start returns a model at step 0.
func start(d *data.Dataset, threads int, set keys) *booster {
	all := keys{"name": "boost"}
	if d.Schema.Task == data.Regression {
		all["loss"] = "mse"
	}
	maps.Copy(all, set)
	env := model.Env{Schema: d.Schema, Data: d, Seed: 1, Threads: threads, Shards: shards, Batch: d.Train.Rows()}
	b := must(must(model.Decode(all)).Build(env)).(*booster)
	var buffers []tensor.Tensor
	for _, buffer := range b.Buffers() {
		buffers = append(buffers, tensor.New(buffer.Info))
	}
	b.InitBuffers(buffers)
	return must(b, b.UseBuffers(buffers))
}

func (b *booster) next(t testing.TB, ring tensor.Summer) error {
	set := b.env.Data.Train
	batch := model.Batch{Set: set, Step: int64(len(b.forest.roots) / b.outputs), Plan: data.NewPlan(set.Rows(), 0, shards, 0, false)}
	_, _, err := b.Step(t.Context(), batch, ring)
	return err
}

func (b *booster) train(t testing.TB, rounds int) *booster {
	t.Helper()
	for range rounds {
		if err := b.next(t, allreduce.Alone(shards)); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

// results returns every row's outputs, in the label's own units for a regression.
func (b *booster) results() []float64 {
	set := b.env.Data.Eval
	outputs := make([]float32, set.Rows()*b.outputs)
	must(b.Evaluate(nil, set, allRows(set.Rows()), outputs))
	results := make([]float64, len(outputs))
	for i, output := range outputs {
		if results[i] = float64(output); b.kind == squaredError {
			results[i] = b.env.Schema.Unscale(output)
		}
	}
	return results
}

func allRows(n int) []int {
	rows := make([]int, n)
	for i := range rows {
		rows[i] = i
	}
	return rows
}

func (b *booster) digest() string {
	var state tensor.State
	for _, t := range b.forest.tensors() {
		state.Put(t)
	}
	return fmt.Sprint(len(b.forest.feature), " nodes ", state.Digest())
}

func near(got, want, tolerance float64) bool {
	return math.Abs(got-want) <= tolerance*max(math.Abs(want), 1)
}
