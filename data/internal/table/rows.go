package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/lockstep/lockstep/data/internal/parquet"
)

// totalsRow matches the first cell of a spreadsheet's closing row of sums.
var totalsRow = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)

// example is a cell to show in a message. Its line is 0 until one has been met.
type example struct {
	line   place
	column int
	text   string
}

// keep records the cell unless an earlier one is there.
func (e *example) keep(line place, column int, cell []byte) {
	if e.line == 0 {
		*e = example{line, column, string(cell)}
	}
}

// errorAt describes a cell. The format continues a sentence whose subject is the cell's text.
func (f *File) errorAt(e example, format string, args ...any) error {
	return fmt.Errorf("%s: column %q: %.60q %s", f.where(e.line), f.Names[e.column], e.text, fmt.Sprintf(format, args...))
}

// errEnough ends eachRow early.
var errEnough = errors.New("enough rows")

// useRow takes a row with a cell for each of Names. Those of columns that were not asked for may be empty.
type useRow func(line place, cells [][]byte) error

// eachRow calls use with the rows of each part in turn. Unless the table is Streamed,
// it passes over blank rows, and over rows with no label, which it counts.
func (f *File) eachRow(ctx context.Context, columns []Column, use useRow) (unlabeled int, err error) {
	numericLabel := slices.ContainsFunc(columns, func(c Column) bool { return c.Index == f.Label && c.Kind == Number })
	for i := range f.parts {
		var totals example                                // the last row, if it is the only one that begins like a row of totals
		totalsRows, isText := 0, f.parts[i].header != nil // only a spreadsheet has rows that are not data
		err := f.eachRowOf(ctx, i, columns, func(line place, cells [][]byte) error {
			for _, column := range f.blank {
				if cell := cells[column]; len(cell) > 0 {
					return f.errorAt(example{line, column, string(cell)}, "is in a column with no name: name the column, or leave it out with `ignore: [%s]`", f.Names[column])
				}
			}
			first := slices.IndexFunc(cells, func(cell []byte) bool { return len(cell) > 0 })
			switch {
			case f.options.Streamed:
				return use(line, cells)
			case first < 0 && isText:
				return nil
			case f.Label >= 0 && (isMissing(cells[f.Label]) || numericLabel && isMissingNumber(cells[f.Label])):
				unlabeled++
				return nil
			}
			totals = example{}
			if cell := cells[max(first, 0)]; isText && cell[0] > '9' && len(cell) <= len("grand totals:") && bytes.ContainsAny(cell[:1], "gGtTsS") && totalsRow.Match(cell) {
				if totalsRows++; totalsRows == 1 {
					totals.keep(line, first, cell)
				}
			}
			return use(line, cells)
		})
		if err != nil {
			return 0, err
		}
		if totals.line > 0 {
			return 0, f.errorAt(totals, "makes the last row look like a row of totals: remove it or, if it is data, move it up")
		}
	}
	return unlabeled, nil
}

// eachRowOf calls use with the rows of one part, their cells put in the order of Names.
func (f *File) eachRowOf(ctx context.Context, number int, columns []Column, use useRow) error {
	p := f.parts[number]
	sources, err := f.bind(p, columns)
	if err != nil {
		return err
	}
	inOrder, arranged := slices.Equal(p.names, f.Names), make([][]byte, len(f.Names))
	arrange := func(line int, cells [][]byte) error {
		if inOrder {
			return use(placeOf(number, line), cells)
		}
		for column, source := range sources {
			if source >= 0 {
				arranged[column] = cells[source]
			}
		}
		return use(placeOf(number, line), arranged)
	}
	if p.header != nil {
		return p.eachLine(ctx, arrange)
	}
	wanted := make([]bool, len(p.names))
	for _, column := range columns {
		wanted[sources[column.Index]] = true
	}
	for _, column := range f.blank {
		if sources[column] >= 0 {
			wanted[sources[column]] = true
		}
	}
	return parquet.Each(ctx, p.path, wanted, arrange)
}

// bind returns where a part has each of Names, or -1. It must have each of the columns, once.
func (f *File) bind(p *part, columns []Column) ([]int, error) {
	sources := make([]int, len(f.Names))
	for i, name := range f.Names {
		if sources[i] = -1; len(p.lookUp(name)) == 1 {
			sources[i] = p.lookUp(name)[0]
		}
	}
	for _, column := range columns {
		if name := f.Names[column.Index]; p.lookUp(name) == nil {
			return nil, fmt.Errorf("%s: the column %q of another part is missing: add it, or list it under `ignore`", p.whereHeader(), name)
		} else if _, err := p.find(p.whereHeader(), name); err != nil {
			return nil, err
		}
	}
	return sources, nil
}
