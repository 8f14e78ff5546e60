// Package table reads tables as people save them: CSV, TSV or Parquet, in one file or in
// parts (file.go). It finds the separator and the header (header.go), works out what each column
// holds and how the table spells numbers and dates (survey.go), and turns rows into numbers
// (read.go for training, stream.go for a trained model).
// Where a table allows two readings, it refuses, and names the key that decides.
package table

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"

	"github.com/lockstep/lockstep/data/internal/parquet"
	"github.com/lockstep/lockstep/data/internal/source"
	"github.com/lockstep/lockstep/internal/option"
)

// Options are the job's keys that bear on reading a table.
type Options struct {
	// Label names the label column. It is empty if no label is to be read.
	Label string
	// Anchor names a column by which the header is known, if there is no Label. It may be empty too.
	Anchor string
	// Decimal and Dates may be empty, for a table that shows them.
	Decimal, Dates string
	// Streamed is for a trained model's input: no row is left out, and errors name flags in place of keys.
	Streamed bool
}

// File is a table whose parts' headers have been found.
type File struct {
	Path string
	// Names has the name of each column of any part. One with none is called "column N", counting from 1.
	Names []string
	// Label is the index of the label column, or -1.
	Label int

	options Options
	parts   []*part
	index   *index // of Names
	unnamed []bool
	blank   []int
}

// part is one file of a table.
type part struct {
	path   string
	header *candidate // nil for Parquet
	*index
}

// index finds columns by name.
type index struct {
	names         []string
	exact, folded map[string][]int
}

func newIndex(names []string) *index {
	x := &index{exact: map[string][]int{}, folded: map[string][]int{}}
	for _, name := range names {
		x.add(name)
	}
	return x
}

func (x *index) add(name string) {
	i, folded := len(x.names), fold(name)
	x.names, x.exact[name], x.folded[folded] = append(x.names, name), append(x.exact[name], i), append(x.folded[folded], i)
}

func (x *index) lookUp(name string) []int {
	if found := x.exact[clean(name)]; found != nil {
		return found
	}
	return x.folded[fold(name)]
}

// find returns the index of the named column. Letter case matters only between columns that differ in nothing else.
func (x *index) find(where, name string) (int, error) {
	found := x.lookUp(name)
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("%s: %w", where, option.Unknown("column", name, x.names))
	case 1:
		return found[0], nil
	}
	return 0, fmt.Errorf("%s: columns %d and %d are both named %q: rename one", where, found[0]+1, found[1]+1, name)
}

// Open reads the header of each part. Its errors are option.Errors, at "table" or "label", unless it is Streamed.
func Open(ctx context.Context, path string, options Options) (*File, error) {
	f := &File{Path: path, Label: -1, options: options}
	at := option.At
	if options.Streamed {
		at = func(_ any, err error) error { return err }
	}
	paths, err := source.Parts(path)
	for i := 0; i < len(paths) && err == nil; i++ {
		err = f.addPart(ctx, paths[i])
	}
	if err != nil {
		return nil, at("table", err)
	}
	f.Names = f.index.names
	if f.parts[0].header == nil {
		f.options.Decimal = "" // its numbers are spelled with a point, whatever another table of the job has
	}
	if options.Label != "" {
		if f.Label, err = f.Find(options.Label); err != nil {
			return nil, at("label", err)
		}
	}
	return f, nil
}

func (f *File) addPart(ctx context.Context, path string) (err error) {
	p := &part{path: path}
	var names []string
	if !parquet.Is(path) {
		if p.header, err = findHeader(ctx, path, cmp.Or(f.options.Label, f.options.Anchor)); err != nil {
			return err
		}
		for _, cell := range p.header.cells {
			names = append(names, string(cell))
		}
	} else if names, err = parquet.Names(path); err != nil {
		return err
	} else if len(names) > maxColumns {
		return fmt.Errorf("%s: %s", path, tooManyColumns)
	}
	unnamed := make([]bool, len(names))
	for i, name := range names {
		unnamed[i] = clean(name) == ""
		names[i] = cmp.Or(clean(name), fmt.Sprint("column ", i+1))
	}

	switch f.parts = append(f.parts, p); {
	case len(f.parts) == 1:
		f.index, f.unnamed, p.index = newIndex(names), unnamed, newIndex(names)
	case (p.header == nil) != (f.parts[0].header == nil):
		return fmt.Errorf("only one of %s and %s is Parquet: give parts of one format, with a glob such as *.parquet", f.parts[0].path, path)
	case slices.Equal(names, f.parts[0].names):
		p.index = f.parts[0].index
	default:
		p.index = newIndex(names)
		for i, name := range names {
			if f.index.lookUp(name) == nil {
				f.index.add(name)
				f.unnamed = append(f.unnamed, unnamed[i])
			}
		}
	}
	return nil
}

// Find returns the index in Names of the named column.
func (f *File) Find(name string) (int, error) { return f.index.find(f.parts[0].whereHeader(), name) }

// Unnamed reports whether a column's cell in the header is blank.
func (f *File) Unnamed(column int) bool { return f.unnamed[column] }

// RequireBlank makes Read refuse any value in an unnamed column, which is often a row number that gives the label away.
func (f *File) RequireBlank(column int) { f.blank = append(f.blank, column) }

// commaSeparated reports whether the table comes from a program that writes decimal points.
func (f *File) commaSeparated() bool {
	return !slices.ContainsFunc(f.parts, func(p *part) bool { return p.header != nil && p.header.separator != ',' })
}

// place is a line of a part, or a Parquet part's row. It is never 0.
type place int

const lineBits = 40

func placeOf(part, line int) place { return place(part<<lineBits | line) }

func (f *File) where(at place) string {
	return f.parts[at>>lineBits].where(int(at & (1<<lineBits - 1)))
}

func (p *part) where(line int) string {
	if p.header == nil {
		return fmt.Sprintf("%s: row %d", p.path, line)
	}
	return fmt.Sprintf("%s:%d", p.path, line)
}

func (p *part) whereHeader() string {
	if p.header == nil {
		return p.path
	}
	return p.where(p.header.line)
}

// clean makes text that looks the same be the same.
func clean(text string) string {
	return norm.NFC.String(width.Fold.String(strings.Join(strings.Fields(text), " ")))
}

func fold(name string) string { return strings.ToLower(clean(name)) }
