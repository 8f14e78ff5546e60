package data

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/data/internal/idx"
	"github.com/lockstep/lockstep/data/internal/table"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// idxReader reads an IDX file of inputs and one of labels.
type idxReader struct {
	task    Task
	scratch *scratch

	inputs, labels *idx.File // the training files, for their headers
}

func (r *idxReader) read(ctx context.Context, from *Source) (*part, error) {
	inputs, err := idx.Open(ctx, from.Inputs)
	if err != nil {
		return nil, option.At("inputs", err)
	}
	defer inputs.Close()
	if !r.task.Supervised() {
		r.inputs = cmp.Or(r.inputs, inputs)
		p := &part{rows: inputs.Rows, width: inputs.Width}
		return p, option.At("inputs", r.readInputs(p, inputs))
	}
	labels, err := idx.Open(ctx, from.Labels)
	if err != nil {
		return nil, option.At("labels", err)
	}
	defer labels.Close()
	if r.inputs == nil {
		r.inputs, r.labels = inputs, labels
	}
	if err := r.check(inputs, labels); err != nil {
		return nil, err
	}
	p := &part{rows: inputs.Rows, width: inputs.Width, labelFile: labels.Path}
	if err := r.readLabels(p, labels); err != nil {
		return nil, option.At("labels", err)
	}
	return p, option.At("inputs", r.readInputs(p, inputs))
}

func (r *idxReader) check(inputs, labels *idx.File) error {
	switch {
	case inputs.Width == 1 && labels.Width > 1 && (r.task == Classification || len(labels.Shape) > 1):
		return fmt.Errorf("`inputs` and `labels` look swapped: %s has one value in each row, and %s has %d", inputs.Path, labels.Path, labels.Width)
	case inputs.Path == labels.Path && inputs.Width == 1:
		return fmt.Errorf("`inputs` and `labels` both name %s: name the file of inputs under `inputs`", inputs.Path)
	case r.task == Classification && labels.Width > 1:
		return fmt.Errorf("%s has %d values in each row, but a class is one number: name the file of labels under `labels`", labels.Path, labels.Width)
	case inputs.Rows != labels.Rows:
		return fmt.Errorf("%s has %d rows, but %s has %d labels: name two files of the same set", inputs.Path, inputs.Rows, labels.Path, labels.Rows)
	case !slices.Equal(inputs.Shape, r.inputs.Shape):
		return fmt.Errorf("rows of %s have the shape %v, but those of %s have %v: evaluate on data like the training data", inputs.Path, inputs.Shape, r.inputs.Path, r.inputs.Shape)
	case inputs.Bytes != r.inputs.Bytes:
		return fmt.Errorf("only one of %s and %s holds unsigned bytes, which are scaled to [0, 1]: give both the same element type", inputs.Path, r.inputs.Path)
	case labels.Width != r.labels.Width:
		return fmt.Errorf("rows of %s have %d labels, but those of %s have %d: evaluate on data like the training data", labels.Path, labels.Width, r.labels.Path, r.labels.Width)
	}
	return nil
}

func (r *idxReader) readInputs(p *part, f *idx.File) error {
	stored, err := r.scratch.spool(func(w io.Writer) error {
		if f.Bytes {
			p.element = tensor.Uint8
			return f.CopyBytes(w)
		}
		p.element = tensor.Float32
		return idx.CopyAs[float32](w, f)
	})
	size := p.width * p.element.Size()
	p.input = func(row int) []byte { return stored[row*size:][:size] }
	return err
}

func (r *idxReader) readLabels(p *part, f *idx.File) error {
	stored, err := r.scratch.spool(func(w io.Writer) error { return idx.CopyAs[float64](w, f) })
	if err != nil {
		return err
	}
	values := raw.As[float64](stored)
	if r.task == Regression {
		p.label = func(row int) []float64 { return values[row*f.Width:][:f.Width] }
		return nil
	}
	indexes := make(map[float64][]float64)
	for row, value := range values {
		if indexes[value] != nil {
			continue
		}
		if value != math.Trunc(value) {
			return fmt.Errorf("%s: the label of row %d (counting from 0) is %v, which is not a class number: to predict a quantity, use `loss: mse`", f.Path, row, value)
		}
		if len(indexes) == table.MaxCategories {
			return fmt.Errorf("%s has more than %d classes, the limit: to predict a quantity, use `loss: mse`", f.Path, table.MaxCategories)
		}
		indexes[value] = []float64{float64(len(p.classes))}
		p.classes = append(p.classes, strconv.FormatFloat(value+0, 'f', -1, 64)) // -0 + 0 is 0
	}
	p.label = func(row int) []float64 { return indexes[values[row]] }
	return nil
}

func (r *idxReader) fit(schema *Schema, _ iter.Seq[int]) error {
	schema.Source, schema.Shape, schema.Bytes = Array, r.inputs.Shape, r.inputs.Bytes
	if rank := len(schema.Shape); rank == 0 || rank == 2 { // a lone value, or an image with one channel
		schema.Shape = append([]int{1}, schema.Shape...)
	}
	return nil
}
