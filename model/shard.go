package model

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/random"
)

// Shard is some rows for a Simple model to compute. Its methods count them from 0.
// What Inputs, Features and Targets return is valid until that method is called again.
type Shard struct {
	of       *simpleModel
	set      *data.Set
	rows     []int
	step     int64
	training bool

	weights, gradient, outputs []float32
	predicted                  bool // Outputs was called

	inputs, features, targets []float32
	codes                     []int32
}

// Rows returns the number of rows, which is never 0.
func (s *Shard) Rows() int { return len(s.rows) }

// Training is false in evaluation and prediction, which use no gradient.
func (s *Shard) Training() bool { return s.training }

// Weights returns the values of a declared parameter, to be read only.
func (s *Shard) Weights(name string) []float32 { return s.of.Of(s.weights, name) }

// Gradient returns the sum to which each row's gradient of that parameter is added. In training it starts at 0.
func (s *Shard) Gradient(name string) []float32 { return s.of.Of(s.gradient, name) }

// Outputs returns the place for a row's prediction: a logit for each class
// or next token, or a scaled label for each target. It starts at 0.
func (s *Shard) Outputs(row int) []float32 {
	n := s.of.outputs
	s.predicted = true
	return s.outputs[row*n : (row+1)*n : (row+1)*n]
}

// Inputs returns a row encoded for a network: standardized or one-hot and, in training, augmented.
func (s *Shard) Inputs(row int) []float32 {
	s.inputs = raw.Reuse(s.inputs, s.of.Schema.Width())
	if s.training {
		s.set.TrainingInputs(s.inputs, s.rows[row:row+1], s.of.Seed, s.step)
	} else {
		s.set.Inputs(s.inputs, s.rows[row:row+1])
	}
	return s.inputs
}

// Features returns a row as it is stored, such as ids or tokens. See [data.Set.Stored].
func (s *Shard) Features(row int) []float32 {
	s.features = raw.Reuse(s.features, s.of.Schema.Features())
	s.set.Features(s.features, s.rows[row:row+1])
	return s.features
}

// Code returns a row's category in one of the Schema's Columns, counting
// from 1. It is 0 for a missing cell, or a category that training never saw.
func (s *Shard) Code(row, column int) int {
	if columns := s.of.Schema.Columns; column < 0 || column >= len(columns) || columns[column].Kind != data.Category {
		panic(fmt.Sprintf("Code is for a table's column of categories, and column %d is not one: list it under `categorical`, or use Features", column))
	}
	s.set.Codes(s.codes, s.rows[row:row+1], column)
	return int(s.codes[0])
}

// Class returns a row's class or, for data.NextToken, the token that follows its last.
func (s *Shard) Class(row int) int {
	s.needs("Class", data.Classification, data.NextToken)
	s.set.Classes(s.codes, s.rows[row:row+1])
	return int(s.codes[len(s.codes)-1])
}

// Targets returns a row's labels for data.Regression, scaled to mean 0 and deviation 1.
func (s *Shard) Targets(row int) []float32 {
	s.needs("Targets", data.Regression)
	s.targets = raw.Reuse(s.targets, s.of.Schema.Targets)
	s.set.Targets(s.targets, s.rows[row:row+1])
	return s.targets
}

func (s *Shard) needs(method string, tasks ...data.Task) {
	if task := s.of.Schema.Task; !slices.Contains(tasks, task) {
		panic(fmt.Sprintf("%s is for a model whose Task is %s, and not %s", method, tasks[0], task))
	}
}

// Random returns numbers that depend on the seed, the step and the row's place in the data,
// and so are the same on any worker. It is for training, by a model whose IsRandom says true.
func (s *Shard) Random(row int) random.Stream {
	if !s.training || !s.of.IsRandom() {
		panic("Random is only for training, by a model with the method IsRandom() bool that returns true")
	}
	return random.New(s.of.Seed, "shard", uint64(s.step), uint64(s.rows[row]))
}
