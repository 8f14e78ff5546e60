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

	"github.com/lockstep/lockstep/data/internal/array"
	"github.com/lockstep/lockstep/data/internal/table"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// maxIDs bounds the inputs that can be ids: a float32 holds each whole number below it.
const maxIDs = 1 << 24

// arrayReader reads an array of inputs and, if the task has them, one of labels.
type arrayReader struct {
	task    Task
	scratch *scratch

	inputs, labels *array.File // the training files, for their headers
	ids            bool        // all inputs so far could be ids
	largest        float32
}

func (r *arrayReader) read(ctx context.Context, from *Source) (*part, error) {
	inputs, err := array.Open(ctx, from.Inputs)
	if err != nil {
		return nil, option.At("inputs", err)
	}
	defer inputs.Close()
	if r.inputs == nil {
		r.inputs, r.ids = inputs, true
	}
	p := &part{rows: inputs.Rows, width: inputs.Width}
	if r.task.supervised() {
		labels, err := array.Open(ctx, from.Labels)
		if err != nil {
			return nil, option.At("labels", err)
		}
		defer labels.Close()
		r.labels = cmp.Or(r.labels, labels)
		if err := checkLabels(inputs, labels, r.task, r.labels.Width); err != nil {
			return nil, err
		}
		if err := r.readLabels(p, labels); err != nil {
			return nil, option.At("labels", err)
		}
	}
	if err := checkInputs(inputs, rowShape(r.inputs.Shape), r.inputs.Bytes); err != nil {
		return nil, option.At("inputs", err)
	}
	return p, option.At("inputs", r.readInputs(p, inputs))
}

// rowShape gives a lone value its dimension, and an image of two dimensions its one channel.
func rowShape(shape []int) []int {
	if len(shape) == 0 || len(shape) == 2 {
		return append([]int{1}, shape...)
	}
	return shape
}

// checkInputs compares an array with the training rows' shape and type.
func checkInputs(f *array.File, shape []int, bytes bool) error {
	switch s := f.Shape; {
	case len(s) == 3 && (s[2] == 1 || s[2] == 3 || s[2] == 4) && min(s[0], s[1]) > 4:
		return fmt.Errorf("rows of %s have the shape %v, which looks like height, width and channels: put the channels first, with array.transpose(0, 3, 1, 2), or flatten the rows", f.Path, s)
	case !slices.Equal(rowShape(s), shape):
		return fmt.Errorf("rows of %s have the shape %v, but the training rows have %v: give data like the training data", f.Path, s, shape)
	case f.Bytes != bytes:
		return fmt.Errorf("only one of %s and the training data holds unsigned bytes, which are scaled to [0, 1]: give both the same element type", f.Path)
	}
	return nil
}

// checkLabels compares an array of labels with its inputs, and with the width of the training labels.
func checkLabels(inputs, labels *array.File, task Task, width int) error {
	switch {
	case inputs.Width == 1 && labels.Width > 1 && (task == Classification || len(labels.Shape) > 1):
		return fmt.Errorf("`inputs` and `labels` look swapped: %s has one value in each row, and %s has %d", inputs.Path, labels.Path, labels.Width)
	case inputs.Path == labels.Path && inputs.Width == 1:
		return fmt.Errorf("`inputs` and `labels` both name %s: name the file of inputs under `inputs`", inputs.Path)
	case task == Classification && labels.Width > 1:
		return fmt.Errorf("%s has %d values in each row, but a class is one number: name the file of labels under `labels` or, if it is one-hot, save array.argmax(1)", labels.Path, labels.Width)
	case inputs.Rows != labels.Rows:
		return fmt.Errorf("%s has %d rows, but %s has %d labels: name two files of the same set", inputs.Path, inputs.Rows, labels.Path, labels.Rows)
	case labels.Width != width:
		return fmt.Errorf("rows of %s have %d labels, but the training rows have %d: evaluate on data like the training data", labels.Path, labels.Width, width)
	}
	return nil
}

// spoolArray stores all the elements of f, which read yields in order.
func spoolArray[E tensor.Element](s *scratch, f *array.File, read func([]E) error) ([]byte, error) {
	return s.spool(func(w io.Writer) error {
		for buf := make([]E, min(bufferSize, f.Left())); f.Left() > 0; {
			buf = buf[:min(len(buf), f.Left())]
			if err := read(buf); err != nil {
				return err
			}
			if _, err := w.Write(raw.Bytes(buf)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *arrayReader) readInputs(p *part, f *array.File) (err error) {
	var stored []byte
	if f.Bytes {
		p.element, r.largest = tensor.Uint8, math.MaxUint8
		stored, err = spoolArray(r.scratch, f, f.ReadStored)
	} else {
		p.element = tensor.Float32
		stored, err = spoolArray(r.scratch, f, func(values []float32) error {
			err := array.Read(f, values)
			if r.ids = r.ids && f.Whole && slices.Min(values) >= 0; r.ids {
				r.largest = max(r.largest, slices.Max(values))
			}
			return err
		})
	}
	size := p.width * p.element.Size()
	p.input = func(row int) []byte { return stored[row*size:][:size] }
	return err
}

func (r *arrayReader) readLabels(p *part, f *array.File) error {
	stored, err := spoolArray(r.scratch, f, func(values []float64) error { return array.Read(f, values) })
	if err != nil {
		return err
	}
	values := raw.As[float64](stored)
	if p.labelFile = f.Path; r.task == Regression {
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
		p.classes = append(p.classes, className(value))
	}
	p.label = func(row int) []float64 { return indexes[values[row]] }
	return nil
}

func className(number float64) string { return strconv.FormatFloat(number+0, 'f', -1, 64) } // -0 + 0 is 0

func (r *arrayReader) fit(schema *Schema, _ iter.Seq[int]) error {
	schema.Source, schema.Shape, schema.Bytes = Array, rowShape(r.inputs.Shape), r.inputs.Bytes
	if r.ids && r.largest < maxIDs {
		schema.Vocabulary = int(r.largest) + 1
	}
	return nil
}

func (s *stream) array(ctx context.Context) error {
	inputs, err := array.Open(ctx, s.Path)
	if err != nil {
		return err
	}
	defer inputs.Close()
	if err := checkInputs(inputs, s.schema.Shape, s.schema.Bytes); err != nil {
		return err
	}
	var labels *array.File
	if s.Labeled {
		if s.Labels == "" {
			return fmt.Errorf("%s holds no labels: name their file with --labels", s.Path)
		}
		if labels, err = array.Open(ctx, s.Labels); err != nil {
			return err
		}
		defer labels.Close()
		if err := checkLabels(inputs, labels, s.schema.Task, s.schema.Targets); err != nil {
			return err
		}
	}
	label := make([]float64, s.schema.Targets)
	for range inputs.Rows {
		if inputs.Bytes {
			err = inputs.ReadStored(s.input())
		} else {
			err = array.Read(inputs, raw.As[float32](s.input()))
		}
		if err == nil && labels != nil {
			if err = array.Read(labels, label); err == nil && s.schema.Task == Classification {
				err = s.setClass(labels.Path, className(label[0]))
			} else if err == nil {
				s.setLabel(label)
			}
		}
		if err != nil {
			return err
		}
		if err := s.endRow(); err != nil {
			return err
		}
	}
	return nil
}
