package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/lockstep/lockstep/data/internal/source"
)

const (
	separators = ",;\t|"
	// headerRows is how far down the header may be.
	headerRows = 100
)

const notUTF8 = `is not UTF-8 text: save the table as "CSV UTF-8"`

// candidate is a row near the top, split at one separator.
type candidate struct {
	separator      byte
	cells          [][]byte
	filled         int
	label          int // the cell that names the anchor, which in training is the label, or -1
	line, nextLine int
	end            int64
	below          int // the line of an earlier row that is as full, or 0
}

func (c *candidate) hasLabel() bool { return c.filled > 1 && c.label >= 0 }

// beats prefers the fullest row that names the label: a title may mention the label, but is shorter.
func (c *candidate) beats(other *candidate) bool {
	switch {
	case c.hasLabel() != other.hasLabel():
		return c.hasLabel()
	case c.hasLabel() && c.label == other.label && c.separator == other.separator:
		return false // a class that is named like its column
	case c.filled == 1 && other.filled == 1: // a table of one column, perhaps below a title
		return c.label >= 0 && other.label < 0
	}
	return c.filled > other.filled
}

// findHeader returns the row of names in a text file. The anchor, if not empty, is the name of one of its columns.
func findHeader(ctx context.Context, path, anchor string) (*candidate, error) {
	best := &candidate{label: -1}
	for _, separator := range []byte(separators) {
		if err := best.seek(ctx, path, anchor, separator); err != nil {
			return nil, err
		}
	}
	return best, best.check(path, anchor)
}

// seek replaces c with any row near the top that beats it, when split at the separator.
func (c *candidate) seek(ctx context.Context, path, anchor string, separator byte) error {
	text, err := source.OpenText(ctx, path)
	if err != nil {
		return err
	}
	defer text.Close()
	s, label := newScanner(text, separator, 1), fold(anchor)
	var fullest candidate
	for s.nextLine <= headerRows && s.offset < maxRowBytes {
		if err := s.scan(); errors.Is(err, io.EOF) {
			break
		} else if syntax, ok := errors.AsType[*syntaxError](err); ok {
			// Odd quotes are to be expected of a title, or of the wrong separator. A limit is not.
			if c.filled == 0 && syntax.column > maxColumns || !s.skipLine() && !s.eof {
				return scanError(path, s, err)
			} else if s.nextLine == s.line {
				break
			}
			continue
		} else if err != nil {
			return err
		}
		row := candidate{separator: separator, filled: filled(s.cells), line: s.line, nextLine: s.nextLine, end: s.offset}
		row.label = slices.IndexFunc(s.cells, func(cell []byte) bool { return label != "" && fold(string(cell)) == label })
		if fullest.filled >= max(row.filled, 3) {
			row.below = fullest.line
		}
		if row.beats(c) {
			for _, cell := range s.cells {
				row.cells = append(row.cells, bytes.Clone(cell))
			}
			*c = row
		}
		if row.filled > fullest.filled && !bytes.HasPrefix(s.cells[0], []byte("#")) {
			fullest = row
		}
	}
	return nil
}

func (c *candidate) check(path, anchor string) error {
	numbers := 0
	for _, cell := range c.cells {
		if !utf8.Valid(cell) || bytes.IndexByte(cell, 0) >= 0 {
			return fmt.Errorf("%s:%d: the file %s", path, c.line, notUTF8)
		}
		if _, ok := numberNotation.unambiguous(cell); ok {
			numbers++
		}
	}
	switch {
	case c.filled == 0:
		return fmt.Errorf("%s has no header in its first %d lines: it needs a row of column names, and then the data", path, headerRows)
	case c.filled == 1 && c.label < 0:
		return fmt.Errorf("%s:%d: found only one column, %.60q: separate the columns with commas, semicolons, tabs or bars", path, c.line, bytes.Join(c.cells, nil))
	case anchor == "" && numbers > 0:
		return fmt.Errorf("%s:%d: the fullest row at the top looks like data: begin the file with a row that names every column", path, c.line)
	case c.label < 0 && numbers > 0:
		return fmt.Errorf("%s: no row of the first %d names the column %q, and line %d looks like data: check that name, and that the file begins with a row of column names", path, headerRows, anchor, c.line)
	case c.below > 0:
		return fmt.Errorf("%s:%d: this row is as wide as the header, but lies above it (on line %d): remove it, or move the header to the top", path, c.below, c.line)
	}
	return nil
}
