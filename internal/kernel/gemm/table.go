package gemm

import (
	"fmt"
	"math"
)

// Table is a list of offsets into a slice of numbers.
type Table struct {
	offsets []int32
	largest int
}

// Axis is Count offsets that lie Step apart.
type Axis struct{ Count, Step int }

// Grid returns the offsets of a nest of loops that starts at first. The last axis is the innermost.
func Grid(first int, axes ...Axis) Table { return Table{}.And(first, axes...) }

// And returns t followed by a Grid. As with append, t must not be extended twice.
func (t Table) And(first int, axes ...Axis) Table {
	if len(axes) == 0 {
		if first < 0 || first > math.MaxInt32 {
			panic(fmt.Sprintf("gemm: a table cannot hold the offset %d", first))
		}
		return Table{append(t.offsets, int32(first)), max(t.largest, first)}
	}
	for i := range axes[0].Count {
		t = t.And(first+i*axes[0].Step, axes[1:]...)
	}
	return t
}

// Len returns the number of offsets.
func (t Table) Len() int { return len(t.offsets) }

// Slice returns offsets [from, to). They need as much data as the whole table does.
func (t Table) Slice(from, to int) Table { return Table{t.offsets[from:to:to], t.largest} }

// Rows is a matrix whose row i starts at offset i of At, in Data. Rows may overlap.
type Rows struct {
	Data []float32
	At   Table
}

// check panics unless there are so many rows, with room for so many numbers, since assembly checks no bounds.
func (r *Rows) check(rows, width int) {
	if r.At.Len() != rows || rows > 0 && r.At.largest+width > len(r.Data) {
		panic(fmt.Sprintf("gemm: %d offsets up to %d into %d numbers are not %d rows of %d", r.At.Len(), r.At.largest, len(r.Data), rows, width))
	}
}
