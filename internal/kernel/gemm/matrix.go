package gemm

import "fmt"

// Matrix is a view of numbers: element (i, j) is Data[i*RowStride+j*ColStride].
// Strides are not negative, and one of them is 1 on the fast path.
type Matrix struct {
	Data                 []float32
	Rows, Cols           int
	RowStride, ColStride int
}

// RowMajor views data as rows that follow one another.
func RowMajor(data []float32, rows, cols int) Matrix {
	return Matrix{Data: data, Rows: rows, Cols: cols, RowStride: cols, ColStride: 1}
}

// T returns the transpose, which shares m's numbers.
func (m Matrix) T() Matrix {
	return Matrix{Data: m.Data, Rows: m.Cols, Cols: m.Rows, RowStride: m.ColStride, ColStride: m.RowStride}
}

// part returns so many rows and columns, from element (i, j) on.
func (m Matrix) part(i, j, rows, cols int) Matrix {
	if rows > 0 && cols > 0 {
		m.Data = m.Data[i*m.RowStride+j*m.ColStride:]
	}
	m.Rows, m.Cols = rows, cols
	return m
}

// check panics if m reaches outside its data, since assembly checks no bounds.
func (m Matrix) check() {
	if min(m.Rows, m.Cols, m.RowStride, m.ColStride) < 0 ||
		m.Rows > 0 && m.Cols > 0 && (m.Rows-1)*m.RowStride+(m.Cols-1)*m.ColStride >= len(m.Data) {
		panic(fmt.Sprintf("gemm: %d numbers do not hold %dx%d with strides %d and %d", len(m.Data), m.Rows, m.Cols, m.RowStride, m.ColStride))
	}
}

func checkFactors(a, b Matrix) {
	a.check()
	b.check()
	if a.Cols != b.Rows {
		panic(fmt.Sprintf("gemm: cannot multiply %dx%d by %dx%d", a.Rows, a.Cols, b.Rows, b.Cols))
	}
}

// view is rows of adjacent numbers. A stride of 0 repeats one row.
type view struct {
	data   []float32
	stride int
}

func (v view) from(row, col int) view {
	if v.data != nil {
		v.data = v.data[row*v.stride+col:]
	}
	return v
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }
func roundUp(n, d int) int { return ceilDiv(n, d) * d }

// cut divides a length into the fewest pieces of at most a given size. All but
// the last are equal, and a multiple of unit.
type cut struct{ length, size, count int }

func newCut(length, most, unit int) cut {
	if length == 0 {
		return cut{}
	}
	size := roundUp(ceilDiv(length, ceilDiv(length, most)), unit)
	return cut{length, size, ceilDiv(length, size)}
}

func (c cut) piece(i int) (from, size int) {
	return i * c.size, min(c.size, c.length-i*c.size)
}
