package data

import "math"

// Schema says what rows hold and how they are encoded for a model. All its
// statistics come from the training rows. The model file keeps it as JSON.
type Schema struct {
	// Shape is that of one encoded row. Images are channels, height, width.
	Shape []int `json:"shape"`
	Task  Task  `json:"task"`
	// Classes names each class index, for classification.
	Classes []string `json:"classes,omitempty"`
	// Targets is the number of label values in a row: 1 for classification.
	Targets int `json:"targets"`
	// A regression model learns (label - LabelMean) / LabelScale.
	LabelMean  float64 `json:"label_mean"`
	LabelScale float64 `json:"label_scale"`

	// Label is the name of a table's label column, in lower case.
	Label string `json:"label,omitempty"`
	// Columns are a table's inputs, in the order in which they are encoded.
	Columns []Column `json:"columns,omitempty"`
}

// Width returns the number of values in one encoded row.
func (s *Schema) Width() int {
	width := 1
	for _, d := range s.Shape {
		width *= d
	}
	return width
}

// Unscale turns a regression model's output into the label's own units.
func (s *Schema) Unscale(output float32) float64 {
	return float64(float64(output)*s.LabelScale) + s.LabelMean
}

// Kind is how a table's column is read.
type Kind string

// The kinds of column.
const (
	Number   Kind = "number"   // standardized
	Date     Kind = "date"     // days since 1970, standardized
	Category Kind = "category" // one-hot
)

// Column is one input column of a table.
// A missing cell, or a category that training never saw, is encoded as zeros.
type Column struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// Missing counts the training rows that have no value.
	Missing int `json:"missing,omitempty"`

	// A number is encoded as (value - Mean) / Deviation.
	// A constant column has no deviation, and is always encoded as 0.
	Mean      float64 `json:"mean,omitempty"`
	Deviation float64 `json:"deviation,omitempty"`

	// Categories are in sorted order. A cell is stored as its index here.
	Categories []string `json:"categories,omitempty"`
}

// Width returns the number of values that the column is encoded as.
func (c *Column) Width() int {
	if c.Kind == Category {
		return len(c.Categories)
	}
	return 1
}

// origin is subtracted from a number before it is stored as float32. It is zero
// unless rounding would eat the differences between rows, as with timestamps.
func (c *Column) origin() float64 {
	if math.Abs(c.Mean) > 1024*c.Deviation {
		return c.Mean
	}
	return 0
}

// encoder turns a table's stored rows into a model's inputs.
type encoder []columnEncoder

type columnEncoder struct {
	shift, factor float32
	categories    int32
	numeric       bool
}

func newEncoder(columns []Column) encoder {
	var e encoder
	for _, c := range columns {
		next := columnEncoder{numeric: c.Kind != Category, categories: int32(len(c.Categories))}
		if c.Deviation > 0 {
			next.shift, next.factor = float32(c.Mean-c.origin()), float32(1/c.Deviation)
		}
		e = append(e, next)
	}
	return e
}

func (e encoder) encode(dst, stored []float32) {
	stored = stored[:len(e)]
	at := 0
	for i, c := range e {
		value := stored[i]
		if c.numeric {
			if c.factor == 0 || isMissing(value) {
				dst[at] = 0
			} else {
				dst[at] = (value - c.shift) * c.factor
			}
			at++
			continue
		}
		hot := dst[at : at+int(c.categories)]
		clear(hot)
		if value >= 0 && value < float32(c.categories) { // false for NaN
			hot[int(value)] = 1
		}
		at += len(hot)
	}
}

func isMissing(stored float32) bool { return math.Float32bits(stored)<<1 > 0xff<<24 }
