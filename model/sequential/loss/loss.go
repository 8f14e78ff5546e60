// Package loss holds the losses that compare a network's outputs with labels.
package loss

import (
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
)

// Loss gives each row a loss of its own. A batch's loss is their mean.
type Loss interface {
	// Outputs returns how many outputs a row must have, and what each stands for.
	Outputs() (count int, each string)

	// Compare fills losses with each row's loss, and grad with that loss's gradient for the row's outputs.
	Compare(set *data.Set, rows []int, outputs []float32, losses []float64, grad []float32)
}

// Name is a loss's name in a job file.
type Name string

// CrossEntropy is the default loss.
const CrossEntropy Name = "cross_entropy"

var kinds = map[Name]struct {
	task  data.Task
	build func(*data.Schema) Loss
}{
	CrossEntropy: {data.Classification, func(s *data.Schema) Loss { return &crossEntropy{width: len(s.Classes)} }},
	"mse":        {data.Regression, func(s *data.Schema) Loss { return squaredError{width: s.Targets} }},
}

// DecodeOption accepts a known name, in any letter case.
func (n *Name) DecodeOption(value any) error {
	var text string
	if err := option.Decode(value, &text); err != nil {
		return err
	}
	*n = Name(strings.ToLower(text))
	if _, known := kinds[*n]; known {
		return nil
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		names = append(names, string(name))
	}
	return option.Unknown("loss", text, names)
}

// Task says how the loss needs labels to be read.
func (n Name) Task() data.Task { return kinds[n].task }

// Build returns the loss for data that was read for its Task.
func (n Name) Build(schema *data.Schema) Loss { return kinds[n].build(schema) }
