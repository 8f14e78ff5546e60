package table

import (
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// MaxCategories bounds the classes, and the distinct values of a column that the job does not declare categorical.
	MaxCategories = 1 << 16
	// maxAllCategories and maxCategoryBytes bound all columns together. Each process holds their names, as does the model file.
	maxAllCategories, maxCategoryBytes = 1 << 20, 16 << 20
	maxNameBytes                       = 4 << 10
	// fewCategories is how many a column may have however few rows there are.
	fewCategories = 20
)

// dictionary numbers a column's distinct cells in order of appearance or, for Stream, as training did.
type dictionary struct {
	codes  map[string]int
	names  []string
	counts []int
	lines  []place // of each one's first appearance

	known *Matcher
}

// code returns a cell's number in dictionary i, or NaN if it is missing.
func (c *converter) code(i int, line place, cell []byte) (float64, error) {
	d, column := &c.dictionaries[i], c.columns[i].Index
	if code, ok := d.codes[string(cell)]; ok {
		d.counts[code]++
		return float64(code), nil
	}
	if isMissing(cell) {
		return math.NaN(), nil
	}
	e := example{line, column, string(cell)}
	name, err := c.categoryName(e)
	c.categories, c.textBytes = c.categories+1, c.textBytes+len(cell)
	switch {
	case err != nil:
		return 0, err
	case len(cell) > maxNameBytes:
		return 0, c.errorAt(e, "is longer than a category's limit of %d bytes: %s", maxNameBytes, c.cureForMany(column))
	case len(d.names) == MaxCategories && column == c.Label:
		return 0, c.errorAt(e, "takes the label past the limit of %d classes: %s", MaxCategories, c.cureForMany(column))
	case len(d.names) == MaxCategories && c.columns[i].Kind != Category:
		return 0, c.errorAt(e, "takes the column past the limit of %d different values: %s or, if they are ids to learn from, use `categorical: [%s]`",
			MaxCategories, c.cureForMany(column), c.Names[column])
	case c.categories > maxAllCategories || c.textBytes > maxCategoryBytes:
		return 0, c.errorAt(e, "takes the categories of all columns past the limit of %d, or of %d MiB of text: merge the rarest, or list columns under `ignore`",
			maxAllCategories, maxCategoryBytes>>20)
	case d.codes == nil:
		d.codes = make(map[string]int)
	}
	d.codes[e.text] = len(d.names)
	d.names, d.counts, d.lines = append(d.names, name), append(d.counts, 1), append(d.lines, line)
	return float64(len(d.names) - 1), nil
}

func (f *File) categoryName(e example) (string, error) {
	if !utf8.ValidString(e.text) || strings.Contains(e.text, "\x00") {
		return "", f.errorAt(e, notUTF8)
	}
	name := clean(e.text)
	if strings.EqualFold(name, "true") || strings.EqualFold(name, "false") {
		return strings.ToLower(name), nil // a spreadsheet saves them in capitals
	}
	if name == e.text {
		return e.text, nil // so that a dictionary holds it once
	}
	return name, nil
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
			return f.errorAt(at(code), "differs only in letter case or a full stop from %.60q (%s): spell them alike, or keep them apart with `categorical: [%s]`",
				d.names[other], f.where(d.lines[other]), f.Names[column])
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
		if respelled[i], ok = respell(name, f.commaSeparated()); !ok {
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

// Matcher finds names among known ones. It is not safe for concurrent use.
type Matcher struct {
	known []string
	exact map[string]int
	near  map[string]int // made when first needed; -1 where several are as near
}

// NewMatcher returns a Matcher of the known names.
func NewMatcher(known []string) *Matcher {
	m := &Matcher{known: known, exact: make(map[string]int, len(known))}
	for i, name := range known {
		m.exact[name] = i
	}
	return m
}

// Index returns the index of a name, or -1. A name that is not there exactly matches
// one that differs only in letter case or in how a number is spelled, if just one does.
func (m *Matcher) Index(name string) int {
	if index, ok := m.exact[name]; ok {
		return index
	}
	if m.near == nil {
		m.near = make(map[string]int, len(m.known))
		for i, known := range m.known {
			key := nearKey(known)
			if _, taken := m.near[key]; taken {
				i = -1
			}
			m.near[key] = i
		}
	}
	if index, ok := m.near[nearKey(name)]; ok {
		return index
	}
	return -1
}

func nearKey(name string) string {
	if respelled, _ := respell(name, true); respelled != name {
		return loosely(respelled)
	}
	return loosely(name) // and not an equal copy
}

// Match returns the Index of each name among the known ones.
func Match(names, known []string) []int {
	m, indexes := NewMatcher(known), make([]int, len(names))
	for i, name := range names {
		indexes[i] = m.Index(name)
	}
	return indexes
}
