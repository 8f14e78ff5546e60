// Package table reads CSV and TSV files.
package table

import "slices"

// MaxCategories bounds the distinct values of a column, and the classes.
const MaxCategories = 1 << 16

// Match returns the index in known of each name, or -1.
func Match(names, known []string) []int {
	indexes := make([]int, len(names))
	for i, name := range names {
		indexes[i] = slices.Index(known, name)
	}
	return indexes
}
