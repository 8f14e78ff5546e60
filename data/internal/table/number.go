package table

import (
	"bytes"
	"errors"
	"math"
	"strconv"
)

// exactDigits is how many decimal digits always fit a float64 exactly.
const exactDigits = 15

var (
	powersOfTen = [exactDigits + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}
	// spacers separate thousands in either style.
	spacers    = [][]byte{[]byte(" "), []byte("'"), []byte("’"), []byte("\u00a0"), []byte("\u202f"), []byte("\u2009")}
	infinities = bytes.Fields([]byte("inf infinity ∞"))
)

// parseNumber reads a decimal number, which may have an exponent or separated thousands.
func parseNumber(cell []byte, s style) (value float64, ok, styled bool) {
	mark, group := byte('.'), byte(',')
	if s == secondStyle {
		mark, group = group, mark
	}
	sign := 1.0
	switch {
	case len(cell) == 0:
		return 0, false, false
	case cell[0] == '-':
		sign, cell = -1, cell[1:]
	case cell[0] == '+':
		cell = cell[1:]
	case cell[0] > '9' && bytes.HasPrefix(cell, []byte("−")):
		sign, cell = -1, cell[len("−"):]
	}

	// Most cells are a few digits. Dividing two exact numbers rounds once, as strconv does.
	var digits int64
	i, markAt := 0, -1
	for ; i < len(cell); i++ {
		if isDigit(cell[i]) {
			digits = digits*10 + int64(cell[i]-'0')
		} else if cell[i] == mark && markAt < 0 {
			markAt = i
		} else {
			break
		}
	}
	switch {
	case i < len(cell) || i == 0 || i > exactDigits:
		value, ok = parseLongNumber(cell, mark, group)
		return sign * value, ok, true
	case markAt < 0:
		return sign * float64(digits), true, false
	}
	return sign * float64(digits) / powersOfTen[i-1-markAt], i > 1, true
}

// parseLongNumber respells an unsigned number for strconv.
func parseLongNumber(cell []byte, mark, group byte) (float64, bool) {
	if len(cell) == 0 || !isDigit(cell[0]) && cell[0] != mark {
		return math.Inf(1), isOneOf(cell, infinities)
	}
	n := leadingDigits(cell)
	plain, rest := append(make([]byte, 0, 32), cell[:n]...), cell[n:]
	if spacer := spacerAt(rest, group); spacer != nil {
		if n > 3 || cell[0] == '0' {
			return 0, false
		}
		for bytes.HasPrefix(rest, spacer) {
			rest = rest[len(spacer):]
			if n = leadingDigits(rest); n != 3 && n != 2 { // India has groups of two, but not last
				return 0, false
			}
			plain, rest = append(plain, rest[:n]...), rest[n:]
		}
		if n != 3 {
			return 0, false
		}
	}
	for _, c := range rest {
		switch {
		case c == mark:
			c = '.'
		case !isDigit(c) && c|0x20 != 'e' && c != '+' && c != '-':
			return 0, false
		}
		plain = append(plain, c)
	}
	value, err := strconv.ParseFloat(string(plain), 64)
	return value, err == nil || errors.Is(err, strconv.ErrRange)
}

// spacerAt returns the separator of thousands that text begins with, if any.
func spacerAt(text []byte, group byte) []byte {
	if len(text) > 0 && text[0] == group {
		return text[:1]
	}
	for _, spacer := range spacers {
		if len(text) > 0 && text[0] == spacer[0] && bytes.HasPrefix(text, spacer) {
			return spacer
		}
	}
	return nil
}

func isDigit(c byte) bool { return c-'0' < 10 }

func leadingDigits(text []byte) int {
	n := 0
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}
