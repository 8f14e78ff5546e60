package data

import (
	"cmp"
	"context"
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

// tableReader reads CSV and TSV files. The training table decides what the columns are.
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
	f, err := table.Open(ctx, from.Table, table.Options{
		Label:     cmp.Or(from.Label, r.from.Label),
		Unlabeled: !r.task.Supervised(),
		Decimal:   cmp.Or(from.Decimal, r.from.Decimal),
		Dates:     cmp.Or(from.Dates, r.from.Dates),
	})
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
	if label := len(r.columns); r.task.Supervised() { // the label is read last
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
	if !r.task.Supervised() && r.from.Label != "" {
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
	if r.task.Supervised() {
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
	if r.task.Supervised() {
		columns[len(r.columns)].Index = f.Label
	}
	for i, column := range r.columns {
		var err error
		if columns[i].Index, err = f.Find(column.Name); err != nil {
			return nil, option.At("table", fmt.Errorf("a column of the training table is missing (add it, or list it under train's `ignore`): %w", err))
		}
	}
	return columns, nil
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
				largest = max(largest, math.Abs(value))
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
	schema.PixelScale, schema.Shape = r.pixelScale, imageShape(r.from.Shape)
	if i := slices.IndexFunc(r.columns, func(c Column) bool { return c.Kind != Number }); i >= 0 {
		return keyError("shape", fmt.Sprintf("column %q does not hold numbers, so it cannot be a pixel: list it under `ignore`", r.columns[i].Name))
	}
	if schema.Width() != len(r.columns) {
		return keyError("shape", fmt.Sprintf("%v has %d pixels, but %s has %d columns of inputs: correct it, or list the others under `ignore`", r.from.Shape, schema.Width(), r.from.Table, len(r.columns)))
	}
	return nil
}

// imageShape gives a row of two dimensions its one channel.
func imageShape(shape []int) []int {
	if len(shape) == 2 {
		return []int{1, shape[0], shape[1]}
	}
	return shape
}

// storer returns a part's input function: numbers less their origin, and indexes into Column.Categories.
func (r *tableReader) storer(rows *table.Rows) func(row int) []byte {
	stored := make([]float32, len(r.columns))
	var origins []float64
	var indexes [][]int
	return func(row int) []byte {
		if origins == nil { // only now has fit run
			for i, column := range r.columns {
				origins = append(origins, column.Origin())
				indexes = append(indexes, table.Match(rows.Columns[i].Categories, column.Categories))
			}
		}
		for i, value := range rows.At(row)[:len(stored)] {
			switch {
			case r.pixelScale != 0 && math.IsNaN(value):
				stored[i] = 0
			case r.pixelScale != 0:
				stored[i] = float32(value / r.pixelScale)
			case math.IsNaN(value):
				stored[i] = missing
			case len(indexes[i]) == 0:
				stored[i] = float32(value - origins[i])
			case indexes[i][int(value)] < 0:
				stored[i] = missing
			default:
				stored[i] = float32(indexes[i][int(value)])
			}
		}
		return raw.Bytes(stored)
	}
}
