package table

import (
	"bytes"
	"slices"
)

// style is one of the two conventions that a file may follow for numbers, or for dates.
type style int

const (
	firstStyle  style = iota // 1,234.5 and month first
	secondStyle              // 1.234,5 and day first
	eitherStyle              // unknown, so a cell must mean the same in both
)

// notation is a way of writing values that comes in two styles.
type notation struct {
	noun   string
	key    string    // the job's key that picks the style
	styles [2]string // its values
	// parse reads a cell in the first or second style. If styled is false, the other style would give the same.
	parse func(cell []byte, s style) (value float64, ok, styled bool)
}

var (
	numberNotation = &notation{"number", "decimal", [2]string{"point", "comma"}, parseNumber}
	dateNotation   = &notation{"date", "dates", [2]string{"month_first", "day_first"}, parseDate}

	notations = [...]*notation{Number: numberNotation, Date: dateNotation}
)

// both reads a cell in each style.
func (n *notation) both(cell []byte) (values [2]float64, ok [2]bool) {
	var styled bool
	values[0], ok[0], styled = n.parse(cell, firstStyle)
	if values[1], ok[1] = values[0], ok[0]; styled {
		values[1], ok[1], _ = n.parse(cell, secondStyle)
	}
	return values, ok
}

func (n *notation) read(cell []byte, s style) (float64, bool) {
	value, ok, styled := n.parse(cell, s%eitherStyle)
	if ok && styled && s == eitherStyle {
		other, ok, _ := n.parse(cell, secondStyle)
		return value, ok && other == value
	}
	return value, ok
}

// unambiguous reads a cell that has only one meaning, in whichever style.
func (n *notation) unambiguous(cell []byte) (float64, bool) {
	values, ok := n.both(cell)
	if !ok[0] {
		return values[1], ok[1]
	}
	return values[0], !ok[1] || values[0] == values[1]
}

var (
	missingSpellings = bytes.Fields([]byte(`NA N/A NaN -NaN null #N/A <NA> NaT N.A. \N ?`))
	// Among words, these are as likely to be a category.
	missingNumberSpellings = bytes.Fields([]byte(`None nil missing - -- – — .`))
)

func isMissing(cell []byte) bool { return len(cell) == 0 || isOneOf(cell, missingSpellings) }

func isMissingNumber(cell []byte) bool { return isOneOf(cell, missingNumberSpellings) }

func isOneOf(cell []byte, spellings [][]byte) bool {
	return slices.ContainsFunc(spellings, func(spelling []byte) bool {
		return len(cell) == len(spelling) && bytes.EqualFold(cell, spelling)
	})
}
