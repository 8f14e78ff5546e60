package gemm

import (
	"math/bits"

	"github.com/lockstep/lockstep/internal/kernel"
)

var portable = kernels{
	lanes: 1, denseVectors: widestStrip, stripVectors: widestStrip, scatterVectors: widestStrip,
	dense: denseGo, transposed: transposedGo, sparse: sparseGo,
	indexedDense: indexedDenseGo, indexedSparse: indexedSparseGo, indexedCopy: indexedCopyGo,
	copy: copyGo, transpose: transposeGo, mark: markGo, prefetch: func(*block) {},
}

func denseGo(t *tile) {
	for r := t.row; r < t.row+t.rows; r++ {
		t.rowGo(r, r*t.a.stride, 1, 0)
	}
}

func transposedGo(t *tile) {
	for r := t.row; r < t.row+t.rows; r++ {
		t.rowGo(r, r, t.a.stride, 0)
	}
}

func sparseGo(t *tile) {
	for r := t.row; r < t.row+t.rows; r++ {
		t.rowGo(r, r*t.a.stride, 1, ^t.masks[r])
	}
}

// rowGo computes one row, whose factors lie in a at steps from first, without the products whose bits are set in skip.
func (t *tile) rowGo(r, first, step int, skip uint64) {
	var buffer [widestStrip]float32
	sums := buffer[:t.vectors]
	copy(sums, t.start.from(r, t.col).data)
	for k := range t.depth {
		if skip>>k&1 != 0 {
			continue
		}
		addScaled(sums, t.a.data[first+k*step], t.b.data[k*t.b.stride+t.col:])
	}
	addZero(sums)
	add, dst := t.add.from(r, t.col).data, t.dst.from(r, t.col).data
	for j, sum := range sums {
		if add != nil {
			sum += add[j]
		}
		if t.relu && sum < 0 {
			sum = 0
		}
		dst[j] = sum
	}
}

func addScaled(sums []float32, a float32, b []float32) {
	for j, x := range b[:len(sums)] {
		sums[j] = kernel.FMA32(a, x, sums[j])
	}
}

// addZero does what adding +0 does to -0.
func addZero(sums []float32) {
	for j, sum := range sums {
		if sum == 0 {
			sums[j] = 0
		}
	}
}

func indexedDenseGo(x *indexed) {
	for r := range x.rows {
		a, sums := x.a[x.aRows[r]:], x.c[x.cRows[r]:][:x.vectors]
		copy(sums, x.start)
		for k := range x.depth {
			addScaled(sums, a[x.aCols[k]], x.b[x.bRows[k]:])
		}
		addZero(sums)
	}
}

// indexedSparseGo leaves alone a row whose mask is empty.
func indexedSparseGo(x *indexed) {
	for r, mask := range x.masks[:x.rows] {
		if mask == 0 {
			continue
		}
		sums := x.c[x.cRows[r]:][:x.vectors]
		for ; mask != 0; mask &= mask - 1 {
			k := bits.TrailingZeros64(mask)
			addScaled(sums, x.span.data[r*x.span.stride+k], x.b[x.bRows[k]:])
		}
		addZero(sums)
	}
}

func indexedCopyGo(x *indexed) {
	for r := range x.rows {
		copy(x.c[x.cRows[r]:][:x.depth], x.a[x.aRows[r]:])
	}
}

func copyGo(b *block) {
	for r := range b.rows {
		copy(b.dst.data[r*b.dst.stride:], b.src.data[r*b.src.stride:][:b.cols])
	}
}

func transposeGo(b *block) {
	gather(b.dst, Matrix{Data: b.src.data, Rows: b.cols, Cols: b.rows, RowStride: 1, ColStride: b.src.stride})
}

// markGo sets bit k of a row's mask if its number k is not zero, and counts the bits.
func markGo(b *block) {
	b.nonzeros = 0
	for r := range b.rows {
		b.masks[r] = 0
		for k, x := range b.src.data[r*b.src.stride:][:b.cols] {
			if x != 0 {
				b.masks[r] |= 1 << k
				b.nonzeros++
			}
		}
	}
}

// gather copies a matrix of any strides.
func gather(dst view, m Matrix) {
	for i := range m.Rows {
		row := dst.data[i*dst.stride:][:m.Cols]
		for j := range row {
			row[j] = m.Data[i*m.RowStride+j*m.ColStride]
		}
	}
}
