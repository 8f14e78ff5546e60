package data

import "github.com/lockstep/lockstep/internal/raw"

// ColumnInputs is Inputs for a table's columns from up to but not including to. Row i goes to dst[i*stride:].
// The table must not be read as images.
func (s *Set) ColumnInputs(dst []float32, stride int, rows []int, from, to int) {
	for i, row := range rows {
		s.encoder[from:to].encode(dst[i*stride:], raw.As[float32](s.stored(row))[from:])
	}
}

// Codes fills dst with a category column's value in each row: its place among the
// Categories, counting from 1, or 0 for a missing cell or a category that training never saw.
func (s *Set) Codes(dst []int32, rows []int, column int) {
	categories := float32(s.encoder[column].categories)
	for i, row := range rows {
		dst[i] = 0
		if index := raw.As[float32](s.stored(row))[column]; index >= 0 && index < categories { // false for NaN
			dst[i] = int32(index) + 1
		}
	}
}
