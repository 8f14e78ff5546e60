package table

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/lockstep/lockstep/internal/raw"
)

// sampleCells is about how many cells the first guess at a reading rests on.
const sampleCells = 100_000

// Kind says how a column is read.
type Kind int

// The kinds. Those before Infer have a notation.
const (
	Number   Kind = iota
	Date          // days since 1970
	Infer         // whichever of Number, Date and Category the cells are
	Category      // any text
	Class         // a Category, but refused if it does not look like one
	Kept          // not read, but passed on by Stream
)

// Column is a column to read or, in Rows, one that was read. There its Kind is Number, Date or Category.
type Column struct {
	Index int
	Kind  Kind
	// Categories are in order of appearance.
	Categories []string
}

// Rows are the rows of a table that have a label.
type Rows struct {
	Columns   []Column
	Count     int
	Unlabeled int

	values []float64
}

// At returns a row's value for each column: a number, an index into Categories, or NaN if it is missing.
func (r *Rows) At(row int) []float64 {
	return r.values[row*len(r.Columns) : (row+1)*len(r.Columns)]
}

// Spool stores what write writes, and returns it aligned for a float64.
type Spool func(write func(io.Writer) error) ([]byte, error)

// Read reads the columns, which include the label if there is one.
func (f *File) Read(ctx context.Context, columns []Column, spool Spool) (*Rows, error) {
	// A guess from the first rows saves a pass. It stands only if every cell bears
	// it out, so the result is the same as if the whole file had been surveyed.
	rows, err := f.attempt(ctx, columns, spool, sampleRows(columns))
	if errors.Is(err, errGuess) {
		rows, err = f.attempt(ctx, columns, spool, 0)
	}
	if err == nil && rows.Count == 0 && f.Label < 0 {
		return nil, fmt.Errorf("%s has no row below its header", f.Path)
	} else if err == nil && rows.Count == 0 {
		return nil, fmt.Errorf("%s has no row with a label in column %q below its header", f.Path, f.Names[f.Label])
	}
	return rows, err
}

func sampleRows(columns []Column) int { return max(sampleCells/len(columns), 10) }

// attempt reads the file as a survey of so many rows (0 for all) says.
func (f *File) attempt(ctx context.Context, columns []Column, spool Spool, sample int) (*Rows, error) {
	c := f.newConverter(columns)
	var err error
	if c.reading, err = f.survey(ctx, columns, sample); err != nil {
		return nil, err
	}
	c.guessed = sample > 0
	rows := new(Rows)
	stored, err := spool(func(w io.Writer) (err error) {
		rows.Unlabeled, err = f.eachRow(ctx, columns, func(line place, cells [][]byte) error {
			if err := c.convert(line, cells); err != nil {
				return err
			}
			rows.Count++
			_, err := w.Write(raw.Bytes(c.values))
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	rows.values = raw.As[float64](stored)
	for i, column := range columns {
		if c.kinds[i] >= Category && column.Kind != Category {
			if err := f.checkCategories(column.Index, &c.dictionaries[i]); err != nil {
				return nil, err
			}
		}
		rows.Columns = append(rows.Columns, Column{column.Index, min(c.kinds[i], Category), c.dictionaries[i].names})
	}
	return rows, nil
}

// converter turns rows into numbers.
type converter struct {
	*File
	reading
	columns               []Column
	guessed               bool
	dictionaries          []dictionary
	categories, textBytes int       // in all the dictionaries
	values                []float64 // the latest row
}

func (f *File) newConverter(columns []Column) *converter {
	return &converter{File: f, columns: columns, dictionaries: make([]dictionary, len(columns)), values: make([]float64, len(columns))}
}

func (c *converter) convert(line place, cells [][]byte) (err error) {
	for i, kind := range c.kinds {
		column := c.columns[i].Index
		cell := cells[column]
		if kind >= Category {
			if known := c.dictionaries[i].known; known != nil {
				c.values[i], err = c.recode(known, line, column, cell)
			} else if kind != Kept {
				c.values[i], err = c.code(i, line, cell)
			}
			if err != nil {
				return err
			}
			continue
		}
		value, ok := notations[kind].read(cell, c.styles[kind])
		switch {
		case ok && math.Abs(value) <= maxMagnitude:
			c.values[i] = value
		case ok:
			return c.errorAt(example{line, column, string(cell)}, "is infinite, or beyond the limit of %g: correct it, or leave the cell empty", maxMagnitude)
		case isMissing(cell) || isMissingNumber(cell):
			c.values[i] = math.NaN()
		default:
			return guess(c.misfit(kind, example{line, column, string(cell)}), c.guessed)
		}
	}
	return nil
}

// maxMagnitude keeps the difference of two numbers within a float32.
const maxMagnitude = 1e38

// misfit explains a cell that is not of a kind or style that the caller asked for.
func (c *converter) misfit(kind Kind, e example) error {
	n := notations[kind]
	switch _, ok := n.both([]byte(e.text)); {
	case (ok[firstStyle] || ok[secondStyle]) && c.styles[kind] != eitherStyle:
		return c.errorAt(e, "does not fit %s: correct the one or the other", c.setting(n, c.styles[kind]))
	case e.column == c.Label:
		return c.errorAt(e, "is not a number, but the model predicts a quantity: correct it or, to predict a class, use `loss: cross_entropy`")
	}
	return c.errorAt(e, "is not a %s, as the column is in the training table: correct it, or leave it empty", n.noun)
}
