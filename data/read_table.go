package data

import (
	"cmp"
	"context"
	"fmt"
	"iter"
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

	from    *Source // the training source
	train   *table.Rows
	label   string
	columns []Column
}

func (r *tableReader) read(ctx context.Context, from *Source) (*part, error) {
	training := r.from == nil
	if training {
		r.from = from
	}
	f, err := table.Open(ctx, from.Table, table.Options{
		Label:   cmp.Or(from.Label, r.from.Label),
		Decimal: cmp.Or(from.Decimal, r.from.Decimal),
		Dates:   cmp.Or(from.Dates, r.from.Dates),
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

	label := len(r.columns) // the label is read last
	return &part{
		rows: rows.Count, unlabeled: rows.Unlabeled,
		element: tensor.Float32, width: len(r.columns), input: r.storer(rows),
		label:   func(row int) []float64 { return rows.At(row)[label:] },
		classes: rows.Columns[label].Categories, labelFile: f.Path,
	}, nil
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
	return append(columns, label), nil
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
	r.train, r.label = rows, strings.ToLower(f.Names[f.Label])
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
	columns[len(r.columns)].Index = f.Label
	for i, column := range r.columns {
		var err error
		if columns[i].Index, err = f.Find(column.Name); err != nil {
			return nil, option.At("table", fmt.Errorf("a column of the training table is missing (add it, or list it under train's `ignore`): %w", err))
		}
	}
	return columns, nil
}

func (r *tableReader) fit(schema *Schema, training iter.Seq[int]) error {
	numbers, seen := make([]moments, len(r.columns)), make([][]bool, len(r.columns))
	for i := range seen {
		seen[i] = make([]bool, len(r.train.Columns[i].Categories))
	}
	for row := range training {
		for i, value := range r.train.At(row)[:len(r.columns)] {
			switch {
			case math.IsNaN(value):
				r.columns[i].Missing++
			case len(seen[i]) > 0:
				seen[i][int(value)] = true
			default:
				numbers[i].add(value)
			}
		}
	}
	for i := range r.columns {
		column := &r.columns[i]
		column.Mean, column.Deviation = numbers[i].mean(), numbers[i].deviation()
		for code, name := range r.train.Columns[i].Categories {
			if seen[i][code] {
				column.Categories = append(column.Categories, name)
			}
		}
		column.Categories = sortNames(column.Categories)
	}
	schema.Label, schema.Columns, schema.Shape = r.label, r.columns, []int{encodedWidth(r.columns)}
	if schema.Width() == 0 {
		return fmt.Errorf("%s has no input values in its training rows: check which file you named", r.from.Table)
	}
	return nil
}

// storer returns a part's input function: numbers less their origin, and indexes into Column.Categories.
func (r *tableReader) storer(rows *table.Rows) func(row int) []byte {
	stored := make([]float32, len(r.columns))
	var origins []float64
	var indexes [][]int
	return func(row int) []byte {
		if origins == nil { // only now has fit run
			for i, column := range r.columns {
				origins = append(origins, column.origin())
				indexes = append(indexes, table.Match(rows.Columns[i].Categories, column.Categories))
			}
		}
		for i, value := range rows.At(row)[:len(stored)] {
			switch {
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
