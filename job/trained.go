package job

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// Trained is the result of a job: all that is needed to use its model without its data.
type Trained struct {
	Spec    *Spec
	Schema  *data.Schema
	Weights []float32
	// Outputs is how many values the model gives for each row.
	Outputs int

	buffers []tensor.Tensor
}

// LoadTrained reads an exported model, or the model in a checkpoint.
func LoadTrained(path string) (*Trained, error) {
	content, err := readWhole(path)
	if err != nil {
		return nil, err
	}
	t, err := decodeTrained(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func decodeTrained(content []byte) (*Trained, error) {
	tensors, info, err := checkpoint.DecodeModel(content)
	if err != nil {
		return nil, err
	}
	t := &Trained{Schema: new(data.Schema)}
	if t.Spec, err = Unmarshal(info.Job); err != nil {
		return nil, err
	}
	if err = json.Unmarshal(info.Schema, t.Schema); err == nil {
		err = t.Schema.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the model's schema: %w", err)
	}
	m, err := t.build(1)
	if err != nil {
		return nil, err
	}
	// Matching comes first, so that the file's size bounds what is allocated.
	if tensors, err = matchWeights(tensors, m); err != nil {
		return nil, err
	}
	t.Outputs = m.Outputs()
	t.Weights = raw.Make[float32](tensor.TotalLen(m.Parameters()))
	t.buffers = install(m, t.Weights, tensors)
	return t, useBuffers(m, t.buffers)
}

func (t *Trained) build(threads int) (model.Model, error) {
	// The batch only sizes private buffers, which serve training alone.
	m, err := t.Spec.buildModel(context.Background(), model.Env{Schema: t.Schema, Seed: t.Spec.Seed, Threads: threads, Shards: t.Spec.Shards, Batch: t.Spec.Shards})
	return m, option.At("model", err)
}

// NewModel returns a model to call with the Weights. Each serves one goroutine at a time, and they share their tensors.
// One that has evaluated is to be given to Release.
func (t *Trained) NewModel(threads int) (model.Model, error) {
	m, err := t.build(threads)
	if err != nil {
		return nil, err
	}
	return m, useBuffers(m, t.buffers)
}
