package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/lockstep/lockstep/data/internal/source"
)

// totalsRow matches the first cell of a spreadsheet's closing row of sums.
var totalsRow = regexp.MustCompile(`(?i)^(grand )?(totals?|sum):?$`)

// example is a cell to show in a message. Its line is 0 until one has been met.
type example struct {
	line, column int
	text         string
}

// keep records the cell unless an earlier one is there.
func (e *example) keep(line, column int, cell []byte) {
	if e.line == 0 {
		*e = example{line, column, string(cell)}
	}
}

// errorAt describes a cell. The format continues a sentence whose subject is the cell's text.
func (f *File) errorAt(e example, format string, args ...any) error {
	return fmt.Errorf("%s:%d: column %q: %.60q %s", f.Path, e.line, f.Names[e.column], e.text, fmt.Sprintf(format, args...))
}

func (f *File) scanError(s *scanner, err error) error {
	if _, ok := errors.AsType[*syntaxError](err); ok {
		return fmt.Errorf("%s:%d: %w", f.Path, s.line, err)
	}
	return err
}

// errEnough ends eachRow early.
var errEnough = errors.New("enough rows")

// eachRow calls use with each row that has a label, and counts the others, blank ones aside.
// A row has a cell for each of Names. label is how the label column is read.
func (f *File) eachRow(ctx context.Context, label Kind, use func(line int, cells [][]byte) error) (unlabeled int, err error) {
	text, err := source.OpenText(ctx, f.Path)
	if err != nil {
		return 0, err
	}
	defer text.Close()
	if _, err := io.CopyN(io.Discard, text, f.header.end); err != nil {
		return 0, fmt.Errorf("%s changed while it was being read: %w", f.Path, err)
	}
	s := newScanner(text, f.header.separator, f.header.nextLine)
	var firstWidth int
	var totals example // the last row, if it is the only one that begins like a row of totals
	totalsRows := 0
	for {
		if err := s.scan(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return 0, f.scanError(s, err)
		}
		first := slices.IndexFunc(s.cells, func(cell []byte) bool { return len(cell) > 0 })
		if first < 0 {
			continue
		}
		if firstWidth == 0 {
			firstWidth = len(s.cells)
		}
		if err := f.checkRow(s, firstWidth); err != nil {
			return 0, err
		}
		if f.Label >= 0 && (isMissing(s.cells[f.Label]) || label == Number && isMissingNumber(s.cells[f.Label])) {
			unlabeled++
			continue
		}
		totals = example{}
		if cell := s.cells[first]; cell[0] > '9' && len(cell) <= len("grand totals:") && bytes.ContainsAny(cell[:1], "gGtTsS") && totalsRow.Match(cell) {
			if totalsRows++; totalsRows == 1 {
				totals.keep(s.line, first, cell)
			}
		}
		if err := use(s.line, s.cells); err != nil {
			return 0, err
		}
	}
	if totals.line > 0 {
		return 0, f.errorAt(totals, "makes the last row look like a row of totals: remove it or, if it is data, move it up")
	}
	return unlabeled, nil
}

// checkRow refuses a row that does not fit the header, and pads one that lacks only unnamed columns.
func (f *File) checkRow(s *scanner, firstWidth int) error {
	width, want := len(s.cells), len(f.Names)
	// A row that is wider than its neighbours has had a cell split, even if what it gained is blank.
	if width > want && (width != firstWidth || filled(s.cells[want:]) > 0) {
		return fmt.Errorf("%s:%d: the row has %d cells, but the header has %d: put quotes round any cell that contains %q, or name column %d",
			f.Path, s.line, width, want, f.header.separator, want+1)
	}
	if width < want && filled(f.header.cells[width:]) > 0 {
		return fmt.Errorf("%s:%d: the row ends before column %q, with %d cells of %d: complete or remove it, and check whether the file is truncated",
			f.Path, s.line, f.Names[width], width, want)
	}
	for len(s.cells) < want {
		s.cells = append(s.cells, nil)
	}
	for _, column := range f.blank {
		if cell := s.cells[column]; len(cell) > 0 {
			return f.errorAt(example{s.line, column, string(cell)}, "is in a column with no name: name the column, or leave it out with `ignore: [%s]`", f.Names[column])
		}
	}
	if slices.EqualFunc(s.cells[:want], f.header.cells, bytes.Equal) {
		return f.errorAt(example{s.line, 0, string(s.cells[0])}, "repeats the header: remove the line")
	}
	return nil
}
