// Package loss holds the losses that compare a network's outputs with labels.
package loss

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
)

// Loss gives each row a loss of its own. A batch's loss is their sum over the rows' Weight.
type Loss interface {
	// Outputs returns how many outputs a row must have, and what each stands for.
	Outputs() (count int, each string)

	// Compare fills losses with each row's loss, and grad with that loss's gradient for the row's outputs.
	Compare(set *data.Set, rows []int, outputs []float32, losses []float64, grad []float32)

	// Weight returns how much row r of the last Compare counts for in a mean.
	Weight(r int) float64

	// Curve follows Compare. It fills dst with the Hessian of each row's loss, for its outputs, times that row of v.
	Curve(dst, outputs, v []float32)
}

// rowsAlike is embedded in a Loss whose mean divides by the number of rows.
type rowsAlike struct{}

func (rowsAlike) Weight(int) float64 { return 1 }

// Options are the keys of a model that describe its loss.
type Options struct {
	Loss           Name               `json:"loss" help:"cross_entropy or binary_cross_entropy for classes, mse or huber for numbers"`
	Delta          *float32           `json:"delta" range:"[1e-12,1e12]" help:"where huber turns from a square to a line, in deviations of the label; 1 by default"`
	LabelSmoothing float64            `json:"label_smoothing,omitempty" range:"[0,1]" help:"the share of each label that is spread over all classes"`
	ClassWeight    *model.ClassWeight `json:"class_weight" help:"balanced, or weights by class name"`
}

// Name is a loss's name in a job file.
type Name string

// The losses.
const (
	CrossEntropy Name = "cross_entropy"
	binaryName   Name = "binary_cross_entropy"
	mseName      Name = "mse"
	huberName    Name = "huber"
)

var kinds = map[Name]struct {
	task  data.Task
	build func(Options, *data.Schema) (Loss, error)
}{
	CrossEntropy: {data.Classification, func(o Options, s *data.Schema) (Loss, error) { return newCrossEntropy(o, s) }},
	binaryName:   {data.Classification, newBinary},
	mseName:      {data.Regression, func(_ Options, s *data.Schema) (Loss, error) { return squaredError{width: s.Targets}, nil }},
	huberName:    {data.Regression, newHuber},
}

// DecodeOption accepts a known name, in any letter case.
func (n *Name) DecodeOption(value any) error {
	var text string
	if err := option.Decode(value, &text); err != nil {
		return err
	}
	if *n = Name(strings.ToLower(text)); *n == "bce" {
		*n = binaryName
	}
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
func (o Options) Task() data.Task { return kinds[o.Loss].task }

// Check refuses a key that the chosen loss would ignore.
func (o Options) Check() error {
	misplaced := func(key string, wanted Name) error {
		return option.At(key, fmt.Errorf("means nothing to the loss %s: remove it, or set `loss: %s`", o.Loss, wanted))
	}
	switch {
	case o.Delta != nil && o.Loss != huberName:
		return misplaced("delta", huberName)
	case o.LabelSmoothing != 0 && o.Task() != data.Classification:
		return misplaced("label_smoothing", CrossEntropy)
	case o.ClassWeight != nil && o.Task() != data.Classification:
		return misplaced("class_weight", CrossEntropy)
	}
	return nil
}

// NewLoss returns the loss for data that was read for its Task. Its errors are option.Errors.
func (o Options) NewLoss(schema *data.Schema) (Loss, error) { return kinds[o.Loss].build(o, schema) }
