// Package table reads CSV and TSV files as people save them. It finds the separator
// and the header (header.go), works out what each column holds and how the file spells
// numbers and dates (survey.go), and turns rows into numbers (read.go).
// Where a file allows two readings, it refuses, and names the key that decides.
package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"

	"github.com/lockstep/lockstep/data/internal/source"
	"github.com/lockstep/lockstep/internal/option"
)

const (
	separators = ",;\t|"
	// headerRows is how far down the header may be.
	headerRows = 100
)

const notUTF8 = `is not UTF-8 text: save the table as "CSV UTF-8"`

// Options are the job's keys that bear on reading a table.
type Options struct {
	// Label names the label column. The header is the row that has this name in it.
	Label string
	// Unlabeled reads every row, and no label. Label then only helps to find the header, and may be empty.
	Unlabeled bool
	// Decimal and Dates may be empty, for a file that shows them.
	Decimal, Dates string
}

// File is a table whose header has been found.
type File struct {
	Path string
	// Names has each column's name. One with none is called "column N", counting from 1.
	Names []string
	// Label is the index of the label column, or -1.
	Label int

	options Options
	header  candidate
	exact   map[string][]int // columns by name
	folded  map[string][]int
	blank   []int
}

// candidate is a row near the top, split at one separator.
type candidate struct {
	separator      byte
	cells          [][]byte
	filled         int
	label          int // the cell that names the label, or -1
	line, nextLine int
	end            int64
	below          int // the line of an earlier row that is as full, or 0
}

func (c candidate) hasLabel() bool { return c.filled > 1 && c.label >= 0 }

// beats prefers the fullest row that names the label: a title may mention the label, but is shorter.
func (c candidate) beats(other candidate) bool {
	switch {
	case c.hasLabel() != other.hasLabel():
		return c.hasLabel()
	case c.hasLabel() && c.label == other.label && c.separator == other.separator:
		return false // a class that is named like its column
	}
	return c.filled > other.filled
}

// Open finds the separator and the header. Its errors are option.Errors, at "table" or "label".
func Open(ctx context.Context, path string, options Options) (*File, error) {
	f := &File{Path: path, options: options, exact: map[string][]int{}, folded: map[string][]int{}}
	for _, separator := range []byte(separators) {
		if err := f.seekHeader(ctx, separator); err != nil {
			return nil, option.At("table", err)
		}
	}
	if err := f.nameColumns(); err != nil {
		return nil, option.At("table", err)
	}
	if f.Label = -1; options.Unlabeled {
		return f, nil
	}
	var err error
	if f.Label, err = f.Find(options.Label); err != nil {
		return nil, option.At("label", err)
	}
	return f, nil
}

func (f *File) seekHeader(ctx context.Context, separator byte) error {
	text, err := source.OpenText(ctx, f.Path)
	if err != nil {
		return err
	}
	defer text.Close()
	s, label := newScanner(text, separator, 1), fold(f.options.Label)
	var fullest candidate
	for s.nextLine <= headerRows && s.offset < maxRowBytes {
		if err := s.scan(); errors.Is(err, io.EOF) {
			break
		} else if syntax, ok := errors.AsType[*syntaxError](err); ok {
			// Odd quotes are to be expected of a title, or of the wrong separator. A limit is not.
			if f.header.filled == 0 && syntax.column > maxColumns || !s.skipLine() && !s.eof {
				return f.scanError(s, err)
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
		if row.beats(f.header) {
			for _, cell := range s.cells {
				row.cells = append(row.cells, bytes.Clone(cell))
			}
			f.header = row
		}
		if row.filled > fullest.filled && !bytes.HasPrefix(s.cells[0], []byte("#")) {
			fullest = row
		}
	}
	return nil
}

func (f *File) nameColumns() error {
	h := f.header
	numbers := 0
	for i, cell := range h.cells {
		if !utf8.Valid(cell) || bytes.IndexByte(cell, 0) >= 0 {
			return fmt.Errorf("%s:%d: the file %s", f.Path, h.line, notUTF8)
		}
		if _, ok := numberNotation.unambiguous(cell); ok {
			numbers++
		}
		name := cmp.Or(clean(string(cell)), fmt.Sprint("column ", i+1))
		f.Names = append(f.Names, name)
		f.exact[name], f.folded[fold(name)] = append(f.exact[name], i), append(f.folded[fold(name)], i)
	}
	switch {
	case h.filled == 0:
		return fmt.Errorf("%s has no header in its first %d lines: it needs a row of column names, and then the data", f.Path, headerRows)
	case h.filled == 1:
		return fmt.Errorf("%s:%d: found only one column, %.60q: separate the columns with commas, semicolons, tabs or bars", f.Path, h.line, bytes.Join(h.cells, nil))
	case !h.hasLabel() && numbers > 0:
		return fmt.Errorf("%s: no row of the first %d names the label %q, and line %d looks like data: check `label`, and that the file begins with a row of column names", f.Path, headerRows, f.options.Label, h.line)
	case h.below > 0:
		return fmt.Errorf("%s:%d: this row is as wide as the header, but lies above it (on line %d): remove it, or move the header to the top", f.Path, h.below, h.line)
	}
	return nil
}

// Find returns the index of the named column. Letter case matters only between columns that differ in nothing else.
func (f *File) Find(name string) (int, error) {
	found := f.exact[clean(name)]
	if found == nil {
		found = f.folded[fold(name)]
	}
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("%s:%d: %w", f.Path, f.header.line, option.Unknown("column", name, f.Names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("%s:%d: columns %d and %d are both named %q: rename one", f.Path, f.header.line, found[0]+1, found[1]+1, name)
}

// Unnamed reports whether a column's cell in the header is blank.
func (f *File) Unnamed(column int) bool { return len(f.header.cells[column]) == 0 }

// RequireBlank makes Read refuse any value in an unnamed column, which is often a row number that gives the label away.
func (f *File) RequireBlank(column int) { f.blank = append(f.blank, column) }

// clean makes text that looks the same be the same.
func clean(text string) string {
	return norm.NFC.String(width.Fold.String(strings.Join(strings.Fields(text), " ")))
}

func fold(name string) string { return strings.ToLower(clean(name)) }
