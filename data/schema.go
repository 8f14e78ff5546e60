package data

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/raw"
)

// Schema says what rows hold and how they are encoded for a model. All its
// statistics come from the training rows. The model file keeps it as JSON.
type Schema struct {
	// Source is the kind of input that the model was trained on.
	Source SourceKind `json:"source,omitempty"`
	// Shape is that of one encoded row. Images are channels, height, width.
	Shape []int `json:"shape"`
	Task  Task  `json:"task"`
	// Classes names each class index, for classification.
	Classes []string `json:"classes,omitempty"`
	// ClassCounts has the number of training rows in each class.
	ClassCounts []int `json:"class_counts,omitempty"`
	// Targets is the number of label values in a row: 1 for Classification,
	// one for each token for NextToken, and none for Unsupervised.
	Targets int `json:"targets"`
	// A regression model learns (label - LabelMean) / LabelScale.
	LabelMean  float64 `json:"label_mean"`
	LabelScale float64 `json:"label_scale"`

	// Bytes says that the inputs are stored as uint8.
	Bytes bool `json:"bytes,omitempty"`
	// Vocabulary is above every input if all are whole numbers from 0 up, and so can be ids. Otherwise it is 0.
	// New input for a trained model may go beyond it.
	Vocabulary int `json:"vocabulary,omitempty"`
	// Augment is nil unless training rows vary from step to step, which makes the objective random.
	Augment *Augment `json:"augment,omitempty"`

	// Label is the name of a table's label column, in lower case unless that would name another column.
	Label string `json:"label,omitempty"`
	// Columns are a table's inputs, in the order in which they are encoded.
	Columns []Column `json:"columns,omitempty"`
	// PixelScale is set for a table that is read as images. Its cells are divided by this, and not standardized.
	PixelScale float64 `json:"pixel_scale,omitempty"`
}

// SourceKind is a kind of input.
type SourceKind string

// The kinds of input.
const (
	Table  SourceKind = "table"
	Array  SourceKind = "array"
	Images SourceKind = "images"
	Text   SourceKind = "text"
)

const (
	// maxWidth bounds the values in a row.
	maxWidth = 1 << 26
	// maxOneHot bounds the categories of a column that is one-hot encoded.
	maxOneHot = 10_000
)

// Validate checks a schema that came from a file or the network.
func (s *Schema) Validate() error {
	width := 1
	for _, d := range s.Shape {
		if d < 1 || d > maxWidth/width {
			return fmt.Errorf("rows of shape %v are empty, or beyond the limit of %d values", s.Shape, maxWidth)
		}
		width *= d
	}
	targets, known := map[Task]int{Classification: 1, Regression: min(max(s.Targets, 1), maxWidth), NextToken: width, Unsupervised: 0}[s.Task]
	if !known || s.Targets != targets || s.ClassCounts != nil && len(s.ClassCounts) != len(s.Classes) ||
		len(s.Columns) > 0 && encodedWidth(s.Columns) != width ||
		s.PixelScale != 0 && len(s.Columns) != width || len(s.Columns) > 0 && (s.Task == NextToken || s.Targets > 1) ||
		slices.ContainsFunc(s.Columns, func(c Column) bool { return c.Counts != nil && len(c.Counts) != len(c.Categories) }) {
		return errors.New("the description of the data contradicts itself")
	}
	if s.Augment != nil {
		return s.Augment.check(s.Shape)
	}
	return nil
}

// CheckOneHot refuses a table with a column too varied for Set.Inputs. A model that calls Inputs calls this when it is built.
func (s *Schema) CheckOneHot() error {
	for _, c := range s.Columns {
		if len(c.Categories) > maxOneHot {
			return fmt.Errorf("column %q has %d categories, and one-hot encoding takes at most %d: give the model embeddings for it, use the `boost` model, or list it under `ignore`",
				c.Name, len(c.Categories), maxOneHot)
		}
	}
	return nil
}

// Features returns the number of values in one row before it is encoded: for a table, its columns.
func (s *Schema) Features() int {
	if len(s.Columns) > 0 {
		return len(s.Columns)
	}
	return s.Width()
}

func (s *Schema) storedWidth() int {
	if s.Task == NextToken {
		return s.Features() + 1
	}
	return s.Features()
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

// storeLabel writes a row's class index, or its labels in their own units, as a Set holds them.
func (s *Schema) storeLabel(dst []byte, values []float64) {
	if s.Task == Classification {
		raw.As[int32](dst)[0] = int32(values[0])
		return
	}
	for i, value := range values {
		raw.As[float32](dst)[i] = float32((value - s.LabelMean) / s.LabelScale)
	}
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
	// Counts has the number of training rows in each category.
	Counts []int `json:"counts,omitempty"`
}

func encodedWidth(columns []Column) int {
	width := 0
	for _, column := range columns {
		width += column.Width()
	}
	return width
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

func newEncoder(schema *Schema) encoder {
	if schema.PixelScale != 0 {
		return nil
	}
	var e encoder
	for _, c := range schema.Columns {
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
