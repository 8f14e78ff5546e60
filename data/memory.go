package data

import (
	"errors"

	"github.com/lockstep/lockstep/tensor"
)

// NewSet returns a set over rows in memory, without a cache. inputs and labels
// have the shape (rows, values): float32 or uint8 inputs, and int32 classes or float32 targets.
func NewSet(schema *Schema, inputs, labels tensor.Tensor) (*Set, error) {
	set := &Set{inputs: inputs, labels: labels, width: schema.Width(), encoder: newEncoder(schema.Columns)}
	if !set.fits(schema) {
		return nil, errors.New("the tensors do not fit the schema")
	}
	return set, nil
}
