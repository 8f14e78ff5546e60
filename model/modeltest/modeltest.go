// Package modeltest checks that a model or a layer keeps Lockstep's promise. Its author writes one line:
//
//	func TestModel(t *testing.T) { modeltest.Run(t, "job.yaml") }
//	func TestLayer(t *testing.T) { modeltest.RunLayer(t, "swish: {beta: 2}", 5) }
//
// The gradient must agree with finite differences. A shard's bits must not depend on the other shards, the
// threads, the SIMD level or earlier calls. Empty shards must add nothing, and a row's prediction must not depend on
// other rows. The checks switch SIMD levels, so they must not run in parallel with other tests.
package modeltest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	shards = 8
	// A batch of manyRows has uneven shards, and one of fewRows has empty ones.
	manyRows, fewRows = 75, 5
	// layerRows gives the first shard more rows than a network takes at once.
	layerRows, longShard = 300, 259
)

// Run checks the model of a job file on the job's data. Each of sets changes the job as --set does.
func Run(t *testing.T, path string, sets ...string) {
	t.Helper()
	s, err := jobSubject(t, path, sets)
	if err != nil {
		t.Fatal(err)
	}
	conform.Checks.Run(t, s)
}

// RunLayer checks a layer, written as in a job file's list, on random inputs of the given shape.
func RunLayer(t *testing.T, entry string, input ...int) {
	t.Helper()
	s, err := layerSubject(entry, input)
	if err != nil {
		t.Fatal(err)
	}
	conform.Checks.Run(t, s)
}

func jobSubject(t *testing.T, path string, sets []string) (none conform.Subject, _ error) {
	file, err := job.Load(path, sets)
	if err != nil {
		return none, err
	}
	cache, err := data.OpenCache(t.TempDir())
	if err != nil {
		return none, err
	}
	spec, err := file.Seal(context.Background(), cache, "")
	if err != nil {
		return none, err
	}
	dataset, err := cache.Open(spec.Data)
	if err != nil {
		return none, err
	}
	t.Cleanup(func() { _ = dataset.Close() })
	options, err := model.Decode(spec.Model)
	if err != nil {
		return none, err
	}
	switch options.(type) {
	case model.StepperOptions:
		return none, fmt.Errorf("%s trains itself, so it has no gradient to check", spec.ModelName())
	case model.HostedOptions:
		return none, fmt.Errorf("%s computes in another process: `coord check` tests that it repeats", spec.ModelName())
	}
	return newSubject(options, dataset, spec.Seed)
}

// layerSubject puts a layer that learns before the entry, so that its input's gradient counts too.
func layerSubject(entry string, input []int) (none conform.Subject, _ error) {
	var plain any
	if err := yaml.Unmarshal([]byte(entry), &plain); err != nil {
		return none, err
	}
	if err := new(layer.Spec).DecodeOption(plain); err != nil {
		return none, err
	}
	schema := &data.Schema{Shape: input, Task: data.Regression, Targets: 3, LabelScale: 1}
	if len(input) == 0 || schema.Validate() != nil {
		return none, errors.New("give the shape of a row of the layer's input, such as 5, or 3, 8, 8")
	}
	options, err := model.Decode(map[string]any{"loss": "mse", "layers": []any{
		map[string]any{"prelu": input[0]}, plain, "flatten", map[string]any{"dense": schema.Targets},
	}})
	if err != nil {
		return none, err
	}
	draw := func(name string, width int) tensor.Tensor {
		values := make([]float32, layerRows*width)
		random.New(1, name).Uniform(values, -1, 1)
		return tensor.Of(name, values, layerRows, width)
	}
	set, err := data.NewSet(schema, draw("inputs", schema.Width()), draw("labels", schema.Targets))
	if err != nil {
		return none, err
	}
	s, err := newSubject(options, &data.Dataset{Schema: schema, Train: set}, 1)
	s.Batches = append(s.Batches, model.Batch{Set: set, Shards: conform.Shards(longShard, 0, 9)})
	return s, err
}

func newSubject(options model.Options, dataset *data.Dataset, seed uint64) (conform.Subject, error) {
	set := dataset.Train
	batch := func(rows int, step int64) model.Batch {
		b := model.Batch{Set: set, Step: step, Plan: data.NewPlan(set.Rows(), rows, shards, seed, true)}
		for shard := range shards {
			b.Shards = append(b.Shards, b.Plan.Shard(nil, step, shard))
		}
		return b
	}
	s := conform.Subject{
		Batches: []model.Batch{batch(manyRows, 0), batch(fewRows, 1)}, Small: batch(shards+2, 0), Augmented: dataset.Schema.Augment != nil,
		Build: func(threads int) (model.Model, error) {
			m, err := options.Build(model.Env{Schema: dataset.Schema, Seed: seed, Threads: threads, Shards: shards, Batch: min(manyRows, set.Rows()), Data: dataset})
			if buffered, ok := m.(model.Buffered); ok && err == nil {
				err = buffered.UseBuffers(conform.FirstBuffers(buffered))
			}
			return m, err
		},
	}
	m, err := s.Build(1)
	if err != nil {
		return s, err
	}
	// Weights that start at 0 would hide mistakes in the terms that they multiply.
	s.Weights = make([]float32, tensor.TotalLen(m.Parameters()))
	noise := slices.Clone(s.Weights)
	m.Init(s.Weights)
	random.New(seed, "modeltest").Uniform(noise, -0.1, 0.1)
	vec.Add(s.Weights, noise)
	return s, nil
}
