package gemm

import (
	"math/bits"

	"github.com/lockstep/lockstep/internal/kernel"
)

var portable = kernels{
	lanes: 1, denseVectors: widestStrip, stripVectors: widestStrip,
	dense: denseGo, sparse: sparseGo,
	copy: copyGo, transpose: transposeGo, mark: markGo, prefetch: func(*block) {},
}

func denseGo(t *tile) {
	for r := range t.rows {
		t.rowGo(t.row+r, 1<<t.depth-1)
	}
}

func sparseGo(t *tile) {
	for r := range t.rows {
		t.rowGo(t.row+r, t.masks[t.row+r])
	}
}

// rowGo computes one row from the products whose bits are set in mask.
func (t *tile) rowGo(r int, mask uint64) {
	var buffer [widestStrip]float32
	sums := buffer[:t.vectors]
	copy(sums, t.start.from(r, t.col).data)
	for ; mask != 0; mask &= mask - 1 {
		k := bits.TrailingZeros64(mask)
		a, b := t.a.data[r*t.a.stride+k], t.b.data[k*t.b.stride+t.col:][:len(sums)]
		for j, sum := range sums {
			sums[j] = kernel.FMA32(a, b[j], sum)
		}
	}
	add, dst := t.add.from(r, t.col).data, t.dst.from(r, t.col).data
	for j, sum := range sums {
		if sum == 0 {
			sum = 0 // what adding +0 does to -0
		}
		if add != nil {
			sum += add[j]
		}
		if t.relu && sum < 0 {
			sum = 0
		}
		dst[j] = sum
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
