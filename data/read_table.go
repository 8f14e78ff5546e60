package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/data/internal/table"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// missing is how an absent value is stored. Its bits are spelled out because they are part of the content id.
var missing = math.Float32frombits(0x7fc00000)

// tableReader reads CSV, TSV and Parquet files. The training table decides what the columns are.
type tableReader struct {
	task    Task
	scratch *scratch

	from       *Source // the training source
	train      *table.Rows
	label      string
	columns    []Column
	pixelScale float64
}

func (r *tableReader) read(ctx context.Context, from *Source) (*part, error) {
	training := r.from == nil
	if training {
		r.from = from
	}
	options := table.Options{Anchor: cmp.Or(from.Label, r.from.Label), Decimal: cmp.Or(from.Decimal, r.from.Decimal), Dates: cmp.Or(from.Dates, r.from.Dates)}
	if r.task.supervised() {
		options.Label = options.Anchor
	} else if !training {
		options.Anchor = r.columns[0].Name
	}
	f, err := table.Open(ctx, from.Table, options)
	if err != nil {
		return nil, err
	}
	choose := r.matchColumns
	if training {
		choose = r.chooseColumns
	}
	columns, err := choose(f)
	if err != nil {
		return nil, err
	}
	rows, err := f.Read(ctx, columns, r.scratch.spool)
	if err != nil {
		return nil, option.At("table", err)
	}
	if training {
		r.adopt(f, rows)
	}

	p := &part{rows: rows.Count, unlabeled: rows.Unlabeled, element: tensor.Float32, width: len(r.columns), input: r.storer(rows)}
	if label := len(r.columns); r.task.supervised() { // the label is read last
		p.label = func(row int) []float64 { return rows.At(row)[label:] }
		p.classes, p.labelFile = rows.Columns[label].Categories, f.Path
	}
	return p, nil
}

// chooseColumns applies `ignore` and `categorical` to the training table.
func (r *tableReader) chooseColumns(f *table.File) ([]table.Column, error) {
	ignored, err := findAll(f, r.from.Ignore)
	if err != nil {
		return nil, option.At("ignore", err)
	}
	categorical, err := findAll(f, r.from.Categorical)
	if err != nil {
		return nil, option.At("categorical", err)
	}
	if !r.task.supervised() && r.from.Label != "" {
		label, err := f.Find(r.from.Label)
		if err != nil {
			return nil, option.At("label", err)
		}
		ignored[label] = true
	}
	label := table.Column{Index: f.Label, Kind: table.Class}
	switch {
	case ignored[f.Label]:
		return nil, keyError("ignore", "the label cannot be ignored: remove it from the list")
	case r.task == Regression && categorical[f.Label]:
		return nil, keyError("categorical", "the label is listed, but the model predicts a quantity: remove it from the list, or use `loss: cross_entropy`")
	case r.task == Regression:
		label.Kind = table.Number
	case categorical[f.Label]:
		label.Kind = table.Category
	}

	var columns []table.Column
	for i := range f.Names {
		switch {
		case i == f.Label || ignored[i]:
		case categorical[i]:
			columns = append(columns, table.Column{Index: i, Kind: table.Category})
		case f.Unnamed(i):
			f.RequireBlank(i)
		default:
			columns = append(columns, table.Column{Index: i, Kind: table.Infer})
		}
	}
	if len(columns) == 0 {
		return nil, fmt.Errorf("%s has no column to learn from besides the label and those under `ignore`", f.Path)
	}
	if r.task.supervised() {
		columns = append(columns, label)
	}
	return columns, nil
}

func findAll(f *table.File, names []string) (map[int]bool, error) {
	found := make(map[int]bool)
	for i, name := range names {
		index, err := f.Find(name)
		if err != nil {
			return nil, option.At(i, err)
		}
		found[index] = true
	}
	return found, nil
}

// adopt records what the training table's columns turned out to be.
func (r *tableReader) adopt(f *table.File, rows *table.Rows) {
	kinds := map[table.Kind]Kind{table.Number: Number, table.Date: Date, table.Category: Category}
	r.train, r.label = rows, ""
	if f.Label >= 0 {
		r.label = strings.ToLower(f.Names[f.Label])
		if index, _ := f.Find(r.label); index != f.Label {
			r.label = f.Names[f.Label]
		}
	}
	for _, column := range rows.Columns {
		f.SpellNumbersAlike(column.Categories)
		if column.Index != f.Label {
			r.columns = append(r.columns, Column{Name: f.Names[column.Index], Kind: kinds[column.Kind]})
		}
	}
}

// matchColumns finds the training table's columns, by name, in another table.
func (r *tableReader) matchColumns(f *table.File) ([]table.Column, error) {
	columns := slices.Clone(r.train.Columns)
	if r.task.supervised() {
		columns[len(r.columns)].Index = f.Label
	}
	if err := findInputs(f, r.columns, columns); err != nil {
		return nil, option.At("table", fmt.Errorf("%w (the training table has it: add it, or list it under train's `ignore`)", err))
	}
	return columns, nil
}

// findInputs sets the Index of the first of dst to the places of the inputs. Names match in any
// letter case, so it sees to it that a missing X is not made up for by the x beside it.
func findInputs(f *table.File, inputs []Column, dst []table.Column) (err error) {
	taken := map[int]bool{f.Label: true}
	for i, input := range inputs {
		if dst[i].Index, err = f.Find(input.Name); err != nil {
			return err
		}
		if taken[dst[i].Index] {
			return fmt.Errorf("%s has the column %q, but lacks another whose name differs only in letter case", f.Path, f.Names[dst[i].Index])
		}
		taken[dst[i].Index] = true
	}
	return nil
}

func (r *tableReader) fit(schema *Schema, training iter.Seq[int]) error {
	numbers, seen := make([]moments, len(r.columns)), make([][]int, len(r.columns))
	for i := range seen {
		seen[i] = make([]int, len(r.train.Columns[i].Categories))
	}
	largest := 0.0
	for row := range training {
		for i, value := range r.train.At(row)[:len(r.columns)] {
			switch {
			case math.IsNaN(value):
				r.columns[i].Missing++
			case len(seen[i]) > 0:
				seen[i][int(value)]++
			default:
				numbers[i].add(value)
				if math.Abs(value) > largest {
					largest = math.Abs(value)
				}
			}
		}
	}
	for i := range r.columns {
		column := &r.columns[i]
		column.Mean, column.Deviation = numbers[i].mean(), numbers[i].deviation()
		counts := make(map[string]int)
		for code, name := range r.train.Columns[i].Categories {
			if seen[i][code] > 0 {
				counts[name] += seen[i][code]
			}
		}
		column.Categories = sortNames(slices.Collect(maps.Keys(counts)))
		for _, name := range column.Categories {
			column.Counts = append(column.Counts, counts[name])
		}
	}
	schema.Label, schema.Columns, schema.Shape = r.label, r.columns, []int{encodedWidth(r.columns)}
	if schema.Width() == 0 {
		return fmt.Errorf("%s has no input values in its training rows: check which file you named", r.from.Table)
	}
	schema.Source = Table
	if r.from.Shape == nil {
		return nil
	}
	r.pixelScale = cmp.Or(largest, 1)
	schema.PixelScale, schema.Shape = r.pixelScale, rowShape(r.from.Shape)
	if i := slices.IndexFunc(r.columns, func(c Column) bool { return c.Kind != Number }); i >= 0 {
		return keyError("shape", fmt.Sprintf("column %q does not hold numbers, so it cannot be a pixel: list it under `ignore`", r.columns[i].Name))
	}
	if schema.Width() != len(r.columns) {
		return keyError("shape", fmt.Sprintf("%v has %d pixels, but %s has %d columns of inputs: correct it, or list the others under `ignore`", r.from.Shape, schema.Width(), r.from.Table, len(r.columns)))
	}
	return nil
}

// storer returns a part's input function, which may be called once fit has run.
func (r *tableReader) storer(rows *table.Rows) func(row int) []byte {
	var storage *cellStorage
	stored := make([]float32, len(r.columns))
	return func(row int) []byte {
		if storage == nil {
			storage = newCellStorage(r.columns, r.pixelScale)
			for i, column := range r.columns {
				storage.indexes[i] = table.Match(rows.Columns[i].Categories, column.Categories)
			}
		}
		storage.store(stored, rows.At(row))
		return raw.Bytes(stored)
	}
}

// cellStorage turns the values that were read from a row into those that a Set holds.
type cellStorage struct {
	origins    []float64
	indexes    [][]int // into Column.Categories, for a column that was numbered otherwise
	pixelScale float64
}

func newCellStorage(columns []Column, pixelScale float64) *cellStorage {
	s := &cellStorage{indexes: make([][]int, len(columns)), pixelScale: pixelScale}
	for _, column := range columns {
		s.origins = append(s.origins, column.origin())
	}
	return s
}

func (s *cellStorage) store(dst []float32, values []float64) {
	for i, value := range values[:len(dst)] {
		switch {
		case s.pixelScale != 0 && math.IsNaN(value):
			dst[i] = 0
		case s.pixelScale != 0:
			dst[i] = float32(value / s.pixelScale)
		case math.IsNaN(value):
			dst[i] = missing
		case len(s.indexes[i]) == 0:
			dst[i] = float32(value - s.origins[i])
		case s.indexes[i][int(value)] < 0:
			dst[i] = missing
		default:
			dst[i] = float32(s.indexes[i][int(value)])
		}
	}
}

func (s *stream) table(ctx context.Context) error {
	schema := s.schema
	if !slices.Contains([]string{"", "point", "comma"}, s.Decimal) || !slices.Contains([]string{"", "month_first", "day_first"}, s.Dates) {
		return errors.New("--decimal takes point or comma, and --dates takes month_first or day_first")
	}
	options := table.Options{Anchor: schema.Columns[0].Name, Decimal: s.Decimal, Dates: s.Dates, Streamed: true}
	if s.Labeled {
		options.Label = schema.Label
	}
	f, err := table.Open(ctx, s.Path, options)
	if err != nil {
		return err
	}
	columns := make([]table.Column, len(schema.Columns))
	for i, c := range schema.Columns {
		columns[i] = table.Column{Kind: tableKinds[c.Kind], Categories: c.Categories}
	}
	if err := findInputs(f, schema.Columns, columns); err != nil {
		return fmt.Errorf("%w (the model was trained on it: add it, even if its cells are empty)", err)
	}
	if s.Labeled && schema.Task == Classification {
		columns = append(columns, table.Column{Index: f.Label, Kind: table.Category, Categories: schema.Classes})
	} else if s.Labeled {
		columns = append(columns, table.Column{Index: f.Label, Kind: table.Number})
	}
	for _, name := range s.Keep {
		index, err := f.Find(name)
		if err != nil {
			return fmt.Errorf("--keep: %w", err)
		}
		columns = append(columns, table.Column{Index: index, Kind: table.Kept})
	}

	storage, label := newCellStorage(schema.Columns, schema.PixelScale), len(schema.Columns)
	return f.Stream(ctx, columns, func(values []float64, kept []string) error {
		storage.store(raw.As[float32](s.input()), values)
		if s.Labeled && !math.IsNaN(values[label]) {
			s.setLabel(values[label : label+1])
		}
		return s.endRow(kept...)
	})
}

var tableKinds = map[Kind]table.Kind{Number: table.Number, Date: table.Date, Category: table.Category}
