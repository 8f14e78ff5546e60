package torch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// notTraining takes the place of a step for rows that must not be augmented.
const notTraining = -1

// feeder writes rows as the tensors that a module is given.
type feeder struct {
	env            model.Env
	dataset        bool
	inputs, labels array

	features []float32
	classes  []int32
}

func newFeeder(o Options, env model.Env) (*feeder, error) {
	schema := env.Schema
	f := &feeder{env: env, dataset: o.Dataset, inputs: array{Type: tensor.Int64, Shape: []int{}}}
	if o.Dataset {
		return f, nil
	}
	whole := schema.Vocabulary > 0 && schema.Augment == nil && len(schema.Columns) == 0
	f.inputs.Shape = schema.Shape
	switch {
	case o.Inputs == "int64" && !whole:
		return nil, option.At("inputs", errors.New("int64 needs a text, or an array of whole numbers from 0 up with no augment: remove the key, or read the ids in dataset(split)"))
	case o.Inputs == "float32", o.Inputs == "" && (!whole || schema.Bytes && schema.Task != data.NextToken):
		f.inputs.Type = tensor.Float32
	}
	f.labels = map[data.Task]array{
		data.Classification: {Type: tensor.Int64, Shape: []int{}},
		data.Regression:     {Type: tensor.Float32, Shape: []int{schema.Targets}},
		data.NextToken:      {Type: tensor.Int64, Shape: schema.Shape},
		data.Unsupervised:   f.inputs,
	}[schema.Task]
	return f, schema.CheckOneHot()
}

// arrays describes the tensors, each with a sample: the first rows or, with no data, inputs of 1 and labels of 0.
func (f *feeder) arrays() (map[string]array, error) {
	inputs, labels := f.inputs, f.labels
	inputs.Sample, labels.Sample = raw.Make[byte](inputs.bytes(sampleRows)), raw.Make[byte](labels.bytes(sampleRows))
	var err error
	switch {
	case f.env.Data != nil:
		err = f.fill(inputs.Sample, labels.Sample, f.env.Data.Train, []int{0, min(1, f.env.Data.Train.Rows()-1)}, notTraining)
	case inputs.Type == tensor.Int64:
		fillOnes(raw.As[int64](inputs.Sample))
	default:
		fillOnes(raw.As[float32](inputs.Sample))
	}
	if f.dataset {
		return map[string]array{"inputs": inputs}, err
	}
	return map[string]array{"inputs": inputs, "labels": labels}, err
}

func fillOnes[N int64 | float32](values []N) {
	for i := range values {
		values[i] = 1
	}
}

// fill writes the rows at the start of inputs and labels.
func (f *feeder) fill(inputs, labels []byte, set *data.Set, rows []int, step int64) error {
	inputs, labels = inputs[:f.inputs.bytes(len(rows))], labels[:f.labels.bytes(len(rows))]
	switch {
	case f.dataset:
		widen(raw.As[int64](inputs), rows)
		return nil
	case f.inputs.Type == tensor.Int64:
		f.features = raw.Reuse(f.features, len(inputs)/8)
		set.Features(f.features, rows)
		for _, id := range f.features {
			if id != float32(int32(id)) {
				return fmt.Errorf("the input holds %v, but the model was trained on whole numbers, which it takes as int64: correct it, or train with model.inputs: float32", id)
			}
		}
		widen(raw.As[int64](inputs), f.features)
	case step == notTraining:
		set.Inputs(raw.As[float32](inputs), rows)
	default:
		set.TrainingInputs(raw.As[float32](inputs), rows, f.env.Seed, step)
	}
	switch f.env.Schema.Task {
	case data.Regression:
		set.Targets(raw.As[float32](labels), rows)
	case data.Unsupervised:
		copy(labels, inputs)
	default:
		f.classes = raw.Reuse(f.classes, len(labels)/8)
		set.Classes(f.classes, rows)
		widen(raw.As[int64](labels), f.classes)
	}
	return nil
}

func widen[N int | int32 | float32](dst []int64, src []N) {
	for i, value := range src {
		dst[i] = int64(value)
	}
}

// checkRows refuses datasets of other lengths than the job was sealed with.
func (f *feeder) checkRows(rows [2]int) error {
	if !f.dataset {
		return nil
	}
	sealed := [2]int{f.env.Data.Train.Rows()}
	if f.env.Data.Eval != nil {
		sealed[1] = f.env.Data.Eval.Rows()
	}
	if rows != sealed {
		return fmt.Errorf("dataset(split) has %d rows for training and %d for evaluation here, and the job has %d and %d: give every machine the same data",
			rows[0], rows[1], sealed[0], sealed[1])
	}
	return nil
}

// hint adds what the module was given to an exception from its forward pass.
func (f *feeder) hint(err error) error {
	if f.dataset || !strings.Contains(err.Error(), ", in forward\n") {
		return err
	}
	name := map[tensor.Type]string{tensor.Int64: "int64", tensor.Float32: "float32"}[f.inputs.Type]
	return fmt.Errorf("%w\nEach row reaches the module as %s (see model.inputs) of shape %v", err, name, f.inputs.Shape)
}
