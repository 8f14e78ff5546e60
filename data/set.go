package data

import (
	"errors"
	"slices"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Set is some rows: those for training, those for evaluation, or a batch of new input.
// Its methods put the rows asked for end to end in dst. It is safe for concurrent use.
type Set struct {
	schema         *Schema
	inputs, labels tensor.Tensor // a row's values are adjacent, so a shuffled batch touches few cache lines
	width          int           // of an encoded row
	encoder        encoder       // nil unless the rows are a table's
}

// NewSet returns a set over rows in memory, without a cache. inputs is as Stored returns it.
// labels has the shape (rows, Schema.Targets), and holds int32 classes or float32 targets;
// it is not used for NextToken and Unsupervised.
func NewSet(schema *Schema, inputs, labels tensor.Tensor) (*Set, error) {
	set := &Set{schema: schema, inputs: inputs, labels: labels, width: schema.Width(), encoder: newEncoder(schema)}
	if !set.inputsFit() || schema.Task.supervised() && !set.labelsFit() {
		return nil, errors.New("the tensors do not fit the schema")
	}
	return set, nil
}

// Rows returns the number of rows.
func (s *Set) Rows() int { return s.inputs.Shape[0] }

// Stored returns all rows in their source type, uint8 or float32, as a read-only view of shape
// (rows, Schema.Features). A table has one float32 for each column: a number less its Column.Origin,
// an index into Column.Categories, or NaN for a missing cell or a category that training never saw.
// A text's rows have one more token at the end, which is only a target.
func (s *Set) Stored() tensor.Tensor { return s.inputs }

func (s *Set) stored(row int) []byte {
	size := s.inputs.Shape[1] * s.inputs.Type.Size()
	return s.inputs.Bytes[row*size : (row+1)*size]
}

// Features fills dst with Schema.Features values for each row, as Stored has them: nothing is scaled.
func (s *Set) Features(dst []float32, rows []int) { convertRows(s, dst, rows, 0) }

// Tokens fills dst with Schema.Features ids for each row. Schema.Vocabulary must not be 0.
func (s *Set) Tokens(dst []int32, rows []int) { convertRows(s, dst, rows, 0) }

func convertRows[To float32 | int32](s *Set, dst []To, rows []int, skip int) {
	n := s.schema.Features()
	for i, row := range rows {
		if to := dst[i*n : (i+1)*n]; s.inputs.Type == tensor.Uint8 {
			convert(to, s.stored(row)[skip:])
		} else {
			convert(to, raw.As[float32](s.stored(row))[skip:])
		}
	}
}

func convert[To, From tensor.Element](dst []To, src []From) {
	for i, value := range src[:len(dst)] {
		dst[i] = To(value)
	}
}

// Inputs encodes the rows for a network, Schema.Width values each. A text's tokens keep their numbers.
func (s *Set) Inputs(dst []float32, rows []int) {
	if s.schema.Task == NextToken {
		s.Features(dst, rows)
		return
	}
	for i, row := range rows {
		to, from := dst[i*s.width:(i+1)*s.width], s.stored(row)
		switch {
		case s.inputs.Type == tensor.Uint8:
			vec.FromBytes(to, from)
		case s.encoder != nil:
			s.encoder.encode(to, raw.As[float32](from))
		default:
			copy(to, raw.As[float32](from))
		}
	}
}

// TrainingInputs is Inputs with Schema.Augment applied, if there is one.
// What is done to a row depends on the seed, the step and the row alone.
func (s *Set) TrainingInputs(dst []float32, rows []int, seed uint64, step int64) {
	s.Inputs(dst, rows)
	if augment := s.schema.Augment; augment != nil {
		for i, row := range rows {
			augment.apply(dst[i*s.width:(i+1)*s.width], s.schema.Shape, seed, step, row)
		}
	}
}

// Classes fills dst with Schema.Targets values for each row: its class index for
// Classification, and the token that follows each of its tokens for NextToken.
func (s *Set) Classes(dst []int32, rows []int) {
	if s.schema.Task == NextToken {
		convertRows(s, dst, rows, 1)
		return
	}
	classes := tensor.Values[int32](s.labels)
	for i, row := range rows {
		dst[i] = classes[row]
	}
}

// Targets fills dst with Schema.Targets scaled labels for each row. The task must be Regression.
func (s *Set) Targets(dst []float32, rows []int) {
	targets, n := tensor.Values[float32](s.labels), s.labels.Shape[1]
	for i, row := range rows {
		copy(dst[i*n:(i+1)*n], targets[row*n:])
	}
}

// inputsFit reports whether encoding the rows stays within bounds. They may have come from the network.
func (s *Set) inputsFit() bool {
	schema := s.schema
	return schema.Validate() == nil && len(s.inputs.Shape) == 2 && s.Rows() > 0 && s.inputs.Shape[1] == schema.storedWidth() &&
		(s.inputs.Type == tensor.Float32 || s.inputs.Type == tensor.Uint8 && s.encoder == nil)
}

func (s *Set) labelsFit() bool {
	schema := s.schema
	if s.labels.Type != labelType(schema.Task) || !slices.Equal(s.labels.Shape, []int{s.Rows(), schema.Targets}) {
		return false
	}
	return schema.Task != Classification || !slices.ContainsFunc(tensor.Values[int32](s.labels), func(class int32) bool {
		return class < 0 || int(class) >= len(schema.Classes)
	})
}

func labelType(task Task) tensor.Type {
	if task == Classification {
		return tensor.Int32
	}
	return tensor.Float32
}
