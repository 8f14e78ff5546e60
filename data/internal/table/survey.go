package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
)

// lookalike matches a quantity or date that parse refuses: $5, 12%, (3), 7 kg, 12:30, 1/2/24, 2-Jan-24.
// As categories, these would train without complaint and lose their order.
var lookalike = regexp.MustCompile(`^(?:` +
	`[-+−(<>~='" ]*(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF)?[-\pZ]*\d[\d.,'\pZ]*(?:[-)%‰\p{Sc}"]*|\pZ[\pL/²³°]{1,8}|°[CF]?|[kmc]?[gm])` +
	`|\d+:\d\d.*|\d{4}-\d\d|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*` +
	`|\d{1,2}\pL{0,2}\.?[-/ ]\pL{3,9}[.,]?[-/ ]\d{2,4}.*|\pL{3,9}\.? \d{1,2}\pL{0,2},? \d{2,4}.*` +
	`)$`)

// census is what some cells of one column look like.
type census struct {
	column     int
	cells      int // not missing
	as         [len(notations)]tally
	lookalikes int
	lookalike  example
}

// tally is how a column's cells fare in one notation.
type tally struct {
	fits  int
	stray example // fits neither style
	evidence
}

// evidence is what cells say of a file's style.
type evidence struct {
	only      [2]example // fits this style and not the other
	ambiguous example    // fits both, with different values
}

// add counts a cell that is not missing, as often as it occurs.
func (c *census) add(line place, cell []byte, times int) {
	c.cells += times
	fitted := false
	for kind, n := range notations {
		t := &c.as[kind]
		var values [2]float64
		var ok [2]bool
		if !fitted {
			values, ok = n.both(cell)
		}
		switch {
		case !ok[0] && !ok[1]:
			t.stray.keep(line, c.column, cell)
			continue
		case !ok[1]:
			t.only[firstStyle].keep(line, c.column, cell)
		case !ok[0]:
			t.only[secondStyle].keep(line, c.column, cell)
		case values[0] != values[1]:
			if bytes.IndexByte(cell, ',') >= 0 && !t.ambiguousComma() {
				t.ambiguous = example{}
			}
			t.ambiguous.keep(line, c.column, cell)
		}
		t.fits, fitted = t.fits+times, true
	}
	if !fitted && bytes.ContainsAny(cell, "0123456789") && lookalike.Match(cell) {
		c.lookalikes += times
		c.lookalike.keep(line, c.column, cell)
	}
}

func (e *evidence) ambiguousComma() bool { return strings.Contains(e.ambiguous.text, ",") }

func (e *evidence) merge(other evidence) {
	for s := range e.only {
		e.only[s] = cmp.Or(e.only[s], other.only[s])
	}
	if e.ambiguous.line == 0 || other.ambiguousComma() {
		e.ambiguous = other.ambiguous
	}
}

// kindOf returns the kind that most of a column's cells have, and refuses the column if others do not.
func (f *File) kindOf(c *census) (Kind, error) {
	name := f.Names[c.column]
	for kind, t := range c.as {
		if t.fits == c.cells {
			return Kind(kind), nil
		}
		if 2*t.fits > c.cells {
			return 0, f.errorAt(t.stray, "is not a %s, though %d of the column's %d values are: correct it or leave it empty, or read the column as text with `categorical: [%s]`",
				notations[kind].noun, t.fits, c.cells, name)
		}
	}
	if c.column != f.Label && c.lookalikes > 0 && 2*(c.lookalikes+c.as[Number].fits+c.as[Date].fits) > c.cells {
		return 0, f.errorAt(c.lookalike, "looks like a quantity or a date, but is not a plain one: write numbers without symbols or units and dates as 2024-01-31, or use `categorical: [%s]` or `ignore: [%[1]s]`", name)
	}
	return Category, nil
}

// reading is how a file's cells are to be turned into numbers.
type reading struct {
	kinds  []Kind // for each column asked for; never Infer
	styles [len(notations)]style
}

// survey works out the reading from the first rows or, if limit is 0, from all of them.
func (f *File) survey(ctx context.Context, columns []Column, limit int) (reading, error) {
	censuses := make([]census, len(columns))
	rows := 0
	_, err := f.eachRow(ctx, columns, func(line place, cells [][]byte) error {
		for i, column := range columns {
			censuses[i].column = column.Index
			if cell := cells[column.Index]; column.Kind <= Infer && !isMissing(cell) && !isMissingNumber(cell) {
				censuses[i].add(line, cell, 1)
			}
		}
		if rows++; rows == limit {
			return errEnough
		}
		return nil
	})
	partial := errors.Is(err, errEnough)
	if err != nil && !partial {
		return reading{}, err
	}

	r := reading{kinds: make([]Kind, len(columns))}
	var all [len(notations)]evidence
	for i, column := range columns {
		kind := column.Kind
		if kind == Infer {
			if kind, err = f.kindOf(&censuses[i]); err != nil {
				return r, guess(err, partial)
			}
		}
		if r.kinds[i] = kind; kind < Infer {
			all[kind].merge(censuses[i].as[kind].evidence)
		}
	}
	for kind, stated := range [...]string{Number: f.options.Decimal, Date: f.options.Dates} {
		if r.styles[kind], err = f.styleOf(notations[kind], stated, all[kind], partial); err != nil {
			return r, guess(err, partial)
		}
	}
	return r, nil
}

// errGuess means that the first rows were not enough to settle the reading.
var errGuess = errors.New("the first rows are not typical")

func guess(err error, partial bool) error {
	if partial {
		return errGuess
	}
	return err
}

// styleOf settles the one style that a file follows for a notation.
func (f *File) styleOf(n *notation, stated string, e evidence, partial bool) (style, error) {
	if s := slices.Index(n.styles[:], stated); s >= 0 {
		return style(s), nil
	}
	first, second := e.only[firstStyle], e.only[secondStyle]
	switch {
	case first.line > 0 && second.line > 0:
		return 0, f.errorAt(second, "needs %s, but %.60q (%s, column %q) needs %s: write every %s the same way",
			f.setting(n, secondStyle), first.text, f.where(first.line), f.Names[first.column], f.setting(n, firstStyle), n.noun)
	case first.line > 0:
		return firstStyle, nil
	case second.line > 0:
		return secondStyle, nil
	case e.ambiguous.line == 0:
		return eitherStyle, nil
	case n == numberNotation && f.commaSeparated() && !e.ambiguousComma() && !partial:
		return firstStyle, nil // a program that writes 1.234 for a thousand does not separate with commas
	}
	return 0, f.errorAt(e.ambiguous, "can be read in two ways, and nothing else in the file tells which: add %s or %s",
		f.setting(n, firstStyle), f.setting(n, secondStyle))
}

// setting spells the key, or the flag, that states a style.
func (f *File) setting(n *notation, s style) string {
	if f.options.Streamed {
		return "--" + n.key + " " + n.styles[s]
	}
	return "`" + n.key + ": " + n.styles[s] + "`"
}
