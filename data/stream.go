package data

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/data/internal/table"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// fileColumn is the one column that Input.Keep can name for images: the path of each.
const fileColumn = "file"

// Input is new data for a trained model. Errors name its fields as flags: --keep, --labels, --decimal and --dates.
type Input struct {
	// Path is of the kind that Schema.Source names: a table (a file, folder or glob), an array,
	// a folder of images or a single one, or a text.
	Path string
	// Keep names columns whose cells are wanted beside the predictions. Images have one, "file".
	Keep []string

	// Labeled asks for labels: from a table's label column, from the names of the
	// images' subfolders, or from the array in Labels. Otherwise none is read.
	Labeled bool
	Labels  string

	// Decimal and Dates are as in Source, for a table that does not show them.
	Decimal, Dates string
}

// Batch is consecutive rows of an Input.
type Batch struct {
	// Set has zeros for the labels of rows that are not Labeled.
	Set *Set
	// Labeled lists the rows of Set that have a label. If the task is not supervised, that is all of them.
	Labeled []int
	// Kept has, for each row, its cell in each column of Input.Keep.
	Kept [][]string
}

// Clone returns a batch that stays valid after Stream has gone on.
func (b *Batch) Clone() *Batch {
	set := *b.Set
	set.inputs, set.labels = set.inputs.Clone(), set.labels.Clone()
	return &Batch{Set: &set, Labeled: slices.Clone(b.Labeled), Kept: slices.Clone(b.Kept)}
}

// Stream encodes the input as training encoded its rows, and calls use with batches of so many rows,
// or fewer at the end. Every row comes, in order. A batch is valid until use returns, and nothing else is kept.
func (s *Schema) Stream(ctx context.Context, input Input, rows int, use func(*Batch) error) error {
	read, known := map[SourceKind]func(*stream, context.Context) error{
		Table: (*stream).table, Array: (*stream).array, Images: (*stream).images, Text: (*stream).text,
	}[s.Source]
	if err := s.Validate(); err != nil {
		return err
	}
	if !known || rows < 1 || s.Source == Table && s.Bytes || (s.Source == Table) != (len(s.Columns) > 0) || (s.Source == Text) != (s.Task == NextToken) {
		return errors.New("the model does not say what kind of input it reads: train or export it again")
	}
	for _, name := range input.Keep {
		if s.Source != Table && (s.Source != Images || name != fileColumn) {
			return fmt.Errorf("%s has no column %q to keep: only tables have columns, and images the one named %q", input.Path, name, fileColumn)
		}
	}
	if input.Labels != "" && s.Source != Array {
		return fmt.Errorf("the model reads %s input, which holds its own labels: leave out --labels", s.Source)
	}
	input.Labeled = input.Labeled && s.Task.supervised()
	out := &stream{Input: input, schema: s, limit: rows, use: use, classes: table.NewMatcher(s.Classes), element: tensor.Float32}
	if s.Bytes {
		out.element = tensor.Uint8
	}
	out.rowBytes = s.storedWidth() * out.element.Size()
	out.batch.Set = &Set{schema: s, width: s.Width(), encoder: newEncoder(s)}
	if err := read(out, ctx); err != nil {
		return err
	}
	return out.flush()
}

// stream gathers rows into batches. For each row, a reader fills input, may set a label, and calls endRow.
type stream struct {
	Input
	schema  *Schema
	classes *table.Matcher
	limit   int
	use     func(*Batch) error

	element        tensor.Type
	rowBytes       int
	rows           int       // that have ended
	inputs, labels []float32 // bytes, aligned for either type
	batch          Batch
}

// reserve returns the first n bytes of buf, which grows as rows come: a header's claim allocates nothing.
func reserve(buf *[]float32, n int) []byte {
	if more := (n+3)/4 - len(*buf); more > 0 {
		*buf = append(*buf, make([]float32, more)...)
	}
	return raw.Bytes(*buf)[:n]
}

func (s *stream) input() []byte {
	return reserve(&s.inputs, (s.rows+1)*s.rowBytes)[s.rows*s.rowBytes:]
}

// setLabel takes the values that a part's label function would give.
func (s *stream) setLabel(values []float64) {
	size := 4 * s.schema.Targets
	s.schema.storeLabel(reserve(&s.labels, (s.rows+1)*size)[s.rows*size:], values)
	s.batch.Labeled = append(s.batch.Labeled, s.rows)
}

func (s *stream) setClass(path, name string) error {
	class := s.classes.Index(name)
	if class < 0 {
		return fmt.Errorf("%s has the label %q, which no training row had: correct it, or train on some rows of that class", path, name)
	}
	s.setLabel([]float64{float64(class)})
	return nil
}

func (s *stream) endRow(kept ...string) error {
	if !s.schema.Task.supervised() {
		s.batch.Labeled = append(s.batch.Labeled, s.rows)
	}
	s.batch.Kept = append(s.batch.Kept, kept)
	if s.rows++; s.rows < s.limit {
		return nil
	}
	return s.flush()
}

func (s *stream) flush() error {
	if s.rows == 0 {
		return nil
	}
	set, schema := s.batch.Set, s.schema
	set.inputs = tensor.Tensor{
		Type: s.element, Shape: []int{s.rows, schema.storedWidth()},
		Bytes: reserve(&s.inputs, s.rows*s.rowBytes),
	}
	set.labels = tensor.Tensor{
		Type: labelType(schema.Task), Shape: []int{s.rows, schema.Targets},
		Bytes: reserve(&s.labels, 4*s.rows*schema.Targets),
	}
	err := s.use(&s.batch)
	clear(s.labels)
	s.rows, s.batch.Labeled, s.batch.Kept = 0, s.batch.Labeled[:0], s.batch.Kept[:0]
	return err
}
