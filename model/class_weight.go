package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
)

const balanced = "balanced"

// A weight of 0 would leave a batch of that class alone with no mean.
const leastWeight, mostWeight = 1e-12, 1e12

// ClassWeight is `balanced`, or weights by class name.
type ClassWeight struct {
	byName map[string]float32 // nil if balanced
}

// DecodeOption reads either spelling from plain data.
func (c *ClassWeight) DecodeOption(value any) error {
	if text, ok := value.(string); ok && strings.EqualFold(text, balanced) {
		return nil
	}
	if _, ok := value.(map[string]any); !ok {
		return fmt.Errorf("must be `balanced`, or weights by class name such as {fraud: 10}, not %.60v", value)
	}
	if err := option.Decode(value, &c.byName); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		if weight := c.byName[name]; weight < leastWeight || weight > mostWeight {
			return option.At(name, fmt.Errorf("must be from %g to %g, not %v: to leave a class out, remove its rows", leastWeight, mostWeight, weight))
		}
	}
	return nil
}

// EncodeOption returns what DecodeOption read.
func (c *ClassWeight) EncodeOption() any {
	if c.byName == nil {
		return balanced
	}
	return c.byName
}

// Of returns each class's weight. It is 1 unless c, which may be nil, says otherwise.
func (c *ClassWeight) Of(schema *data.Schema) ([]float32, error) {
	weights := slices.Repeat([]float32{1}, len(schema.Classes))
	if c == nil {
		return weights, nil
	}
	if c.byName == nil {
		return weights, balance(weights, schema.ClassCounts)
	}
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		class := slices.Index(schema.Classes, name)
		if class < 0 {
			return nil, option.At(name, option.Unknown("class", name, schema.Classes))
		}
		weights[class] = c.byName[name]
	}
	return weights, nil
}

// balance gives each class that has training rows the same total weight, and the rows a mean weight of 1.
func balance(weights []float32, counts []int) error {
	if len(counts) != len(weights) {
		return errors.New("needs the number of rows in each class, which this data does not record: give weights by class name")
	}
	var rows, present int
	for _, count := range counts {
		rows, present = rows+count, present+min(count, 1)
	}
	for class, count := range counts {
		if count > 0 {
			weights[class] = float32(float64(rows) / float64(present*count))
		}
	}
	return nil
}
