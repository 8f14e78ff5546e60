package table

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// MaxCategories bounds the distinct values of a column, and the classes.
	MaxCategories = 1 << 16
	// maxCategoryBytes bounds the names of all categories, which a safetensors header must hold.
	maxCategoryBytes = 8 << 20
	// fewCategories is how many a column may have however few rows there are.
	fewCategories = 20
)

// dictionary numbers a column's distinct cells in order of appearance.
type dictionary struct {
	codes  map[string]int
	names  []string
	counts []int
	lines  []int // of each one's first appearance
}

// code returns a cell's number in d, or NaN if it is missing.
func (c *converter) code(d *dictionary, line, column int, cell []byte) (float64, error) {
	if code, ok := d.codes[string(cell)]; ok {
		d.counts[code]++
		return float64(code), nil
	}
	if isMissing(cell) {
		return math.NaN(), nil
	}
	e := example{line, column, string(cell)}
	c.textBytes += len(cell)
	switch {
	case !utf8.Valid(cell) || strings.Contains(e.text, "\x00"):
		return 0, c.errorAt(e, notUTF8)
	case len(d.names) == MaxCategories:
		return 0, c.errorAt(e, "takes the column past the limit of %d different values: %s", MaxCategories, c.cureForMany(column))
	case c.textBytes > maxCategoryBytes:
		return 0, c.errorAt(e, "takes the text of all categories past the limit of %d MiB: list columns of free text under `ignore`", maxCategoryBytes>>20)
	case d.codes == nil:
		d.codes = make(map[string]int)
	}
	name := clean(e.text)
	if lower := strings.ToLower(name); lower == "true" || lower == "false" {
		name = lower // a spreadsheet saves them in capitals
	}
	d.codes[e.text] = len(d.names)
	d.names, d.counts, d.lines = append(d.names, name), append(d.counts, 1), append(d.lines, line)
	return float64(len(d.names) - 1), nil
}

func (f *File) cureForMany(column int) string {
	if column == f.Label {
		return "to predict a quantity, use `loss: mse`"
	}
	return "leave it out with `ignore: [" + f.Names[column] + "]`"
}

// checkCategories refuses a column that the job does not declare categorical and that probably is not.
func (f *File) checkCategories(column int, d *dictionary) error {
	if len(d.names) == 0 {
		return nil
	}
	at := func(code int) example { return example{d.lines[code], column, d.names[code]} }
	cells := census{column: column}
	total, fractions := 0, false
	for code, name := range d.names {
		total += d.counts[code]
		if column == f.Label || !isMissingNumber([]byte(name)) {
			cells.add(d.lines[code], []byte(name), d.counts[code])
		}
		value, ok := numberNotation.unambiguous([]byte(name))
		fractions = fractions || ok && value != math.Trunc(value)
	}
	kind, err := f.kindOf(&cells)
	if err != nil {
		return err
	}
	if n := len(d.names); n > fewCategories && (2*n > total || kind == Number && fractions) {
		return f.errorAt(at(0), "is one of %d different values in %d rows, too many to be categories: %s, or keep them with `categorical: [%s]`",
			n, total, f.cureForMany(column), f.Names[column])
	}
	spellings := make(map[string]int)
	for code, name := range d.names {
		if other, ok := spellings[loosely(name)]; ok && d.names[other] != name {
			return f.errorAt(at(code), "differs only in letter case or a full stop from %.60q (line %d): spell them alike, or keep them apart with `categorical: [%s]`",
				d.names[other], d.lines[other], f.Names[column])
		}
		spellings[loosely(name)] = code
	}
	return nil
}

// loosely drops what a typist varies. It leaves single letters alone: as codes, "a" and "A" often differ.
func loosely(name string) string {
	if utf8.RuneCountInString(name) == 1 {
		return name
	}
	return strings.ToLower(strings.TrimSuffix(name, "."))
}

// SpellNumbersAlike respells categories that are all numbers, so that 1.0, 1,0 and 1 are the same one.
func (f *File) SpellNumbersAlike(names []string) {
	respelled := make([]string, len(names))
	for i, name := range names {
		var ok bool
		if respelled[i], ok = respell(name, f.header.separator == ','); !ok {
			return
		}
	}
	copy(names, respelled)
}

// respell returns the shortest spelling of a number, unless it is a code with leading zeros or too many digits.
// With point, 1.000 is one.
func respell(name string, point bool) (string, bool) {
	value, ok := numberNotation.unambiguous([]byte(name))
	if !ok && point && !strings.Contains(name, ",") {
		value, ok = numberNotation.read([]byte(name), firstStyle)
	}
	if !ok || math.Abs(value) >= 1e15 || name[0] == '0' && leadingDigits([]byte(name)) > 1 {
		return name, ok
	}
	return strconv.FormatFloat(value+0, 'f', -1, 64), true // -0 + 0 is 0
}

// Match returns the index in known of each name, or -1. A name that is not there exactly
// matches one that differs only in letter case or in how a number is spelled, if just one does.
func Match(names, known []string) []int {
	key := func(name string) string {
		name, _ = respell(name, true)
		return loosely(name)
	}
	exact, near := make(map[string]int), make(map[string][]int)
	for i, name := range known {
		exact[name], near[key(name)] = i, append(near[key(name)], i)
	}
	indexes := make([]int, len(names))
	for i, name := range names {
		if index, ok := exact[name]; ok {
			indexes[i] = index
		} else if similar := near[key(name)]; len(similar) == 1 {
			indexes[i] = similar[0]
		} else {
			indexes[i] = -1
		}
	}
	return indexes
}
