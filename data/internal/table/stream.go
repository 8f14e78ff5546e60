package table

import (
	"context"
	"errors"
	"math"
)

// Stream calls use with each row's value in each column, as Rows.At would give it, and its cells in the
// Kept ones. The Categories of the columns are those of training: any other is missing or, as a label, refused.
// The table must be Streamed, and each column a Number, a Date, a Category or Kept.
func (f *File) Stream(ctx context.Context, columns []Column, use func(values []float64, kept []string) error) error {
	c := f.newConverter(columns)
	for i, column := range columns {
		if column.Kind == Category {
			c.dictionaries[i].known = NewMatcher(column.Categories)
		}
	}
	settle := func(sample int) (err error) {
		c.reading, err = f.survey(ctx, columns, sample)
		c.guessed = sample > 0
		return err
	}
	err := settle(sampleRows(columns))
	if errors.Is(err, errGuess) {
		err = settle(0)
	}
	if err != nil {
		return err
	}
	_, err = f.eachRow(ctx, columns, func(line place, cells [][]byte) error {
		err := c.convert(line, cells)
		// The rows so far stand: either they meant the same in both styles, or the whole survey fails.
		if errors.Is(err, errGuess) {
			if err = settle(0); err == nil {
				err = c.convert(line, cells)
			}
		}
		if err != nil {
			return err
		}
		var kept []string
		for _, column := range columns {
			if column.Kind == Kept {
				kept = append(kept, string(cells[column.Index]))
			}
		}
		return use(c.values, kept)
	})
	return err
}

// recode returns the index of a cell among the categories of training.
func (c *converter) recode(known *Matcher, line place, column int, cell []byte) (float64, error) {
	if code, ok := known.exact[string(cell)]; ok {
		return float64(code), nil
	}
	if isMissing(cell) {
		return math.NaN(), nil
	}
	e := example{line, column, string(cell)}
	name, err := c.categoryName(e)
	if err != nil {
		return 0, err
	}
	if code := known.Index(name); code >= 0 {
		return float64(code), nil
	}
	if column == c.Label {
		return 0, c.errorAt(e, "is a label that no training row had: correct it, or train on some rows of that class")
	}
	return math.NaN(), nil
}
