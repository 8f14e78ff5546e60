package gemm

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/lockstep/lockstep/internal/kernel"
)

const (
	// SpanDepth is the most columns in a span of a packed factor.
	SpanDepth = spanDepth
	// panelNumbers is how much of a right factor stays in the first-level cache.
	panelNumbers = 6 << 10
)

// sparsePanel is like panelNumbers, but fills more of the cache, since a sparse product
// loads a vector for each multiply-add. As with every size of a tile, it changes no bit.
var sparsePanel = max(cpuid.CPU.Cache.L1D, 32<<10) / 4 * 7 / 8

// Padded rounds a width up to whole vectors.
func Padded(width int) int { return roundUp(width, Unit) }

// Indexer multiplies and copies Rows, so that a convolution can read its patches
// where they lie. It serves one thread, and its zero value is ready for use.
//
// A product of some width may also read and write the rest of each row's last vector,
// so its rows need room for Padded(width) numbers.
type Indexer struct {
	thread thread
	args   indexed
	packed left
}

func (x *Indexer) begin() *kernels {
	x.thread.kernels = &levels[kernel.Active()]
	return x.thread.kernels
}

// Mul sets c to the product of a and b, where element (i, k) of a lies offset k of
// cols after the start of row i. The chains of each row begin at start or, if that
// is nil, go on from c. There must be at least one column, and the rows of c must not overlap.
func (x *Indexer) Mul(c, a Rows, cols Table, b Rows, width int, start []float32) {
	k, rows := x.begin(), c.At.Len()
	c.check(rows, Padded(width))
	a.check(rows, cols.largest+1)
	b.check(max(1, cols.Len()), Padded(width))
	if start != nil {
		start = start[:Padded(width):len(start)]
	}
	if rows == 0 {
		return
	}
	strips, args := newCut(width, k.denseVectors*k.lanes, k.lanes), &x.args
	depths := newCut(cols.Len(), panelNumbers/strips.size, 1)
	for strip := range strips.count {
		col, width := strips.piece(strip)
		args.a, args.b, args.c, args.vectors = a.Data, b.Data[col:], c.Data[col:], ceilDiv(width, k.lanes)
		for i := range depths.count {
			from, depth := depths.piece(i)
			args.row, args.rows, args.aRows, args.cRows, args.start = 0, rows, a.At.offsets, c.At.offsets, nil
			args.depth, args.aCols, args.bRows = depth, cols.offsets[from:], b.At.offsets[from:]
			if i == 0 && start != nil {
				args.start = start[col:]
			}
			k.indexedDense(args)
		}
	}
}

// Pack makes a the left factor of AddSparse, and returns the share of its numbers that are not zero.
func (x *Indexer) Pack(a Matrix) (density float64) {
	a.check()
	x.packed.reset(a)
	x.packed.addSpans(0, a.Cols)
	x.packed.allot(x.begin())
	for i := range x.packed.spans {
		x.packed.pack(i, &x.thread)
		density += x.packed.spans[i].density * float64(x.packed.spans[i].depth)
	}
	return density / float64(a.Cols)
}

// KeepZeros makes AddSparse multiply the zeros of the packed factor too, as it must if b is not finite.
func (x *Indexer) KeepZeros() {
	for _, s := range x.packed.spans {
		for i := range s.masks {
			s.masks[i] = 1<<s.depth - 1
		}
	}
}

// AddSparse continues the chains in c, none of which may be -0, through one span of the
// packed factor's rows from row on. b has a row for each column of the whole factor.
// Rows of c may overlap if they rise by whole vectors. A number is then continued by each in turn.
func (x *Indexer) AddSparse(c Rows, row, span int, b Rows, width int) {
	k, s, args, rows := x.thread.kernels, &x.packed.spans[span], &x.args, c.At.Len()
	c.check(rows, Padded(width))
	b.check(x.packed.source.Cols, Padded(width))
	if rows == 0 {
		return
	}
	args.span, args.masks, args.bRows = s.values.from(row, 0), s.masks[row:row+rows:len(s.masks)], b.At.offsets[s.from:]
	strips := k.sparseStrips(width, s.depth)
	// Where rows overlap, a number is in a later strip of an earlier row.
	for strip := strips.count - 1; strip >= 0; strip-- {
		col, width := strips.piece(strip)
		args.row, args.rows, args.cRows, args.vectors = 0, rows, c.At.offsets, ceilDiv(width, k.lanes)
		args.b, args.c = b.Data[col:], c.Data[col:]
		k.indexedSparse(args)
	}
}

func (k *kernels) sparseStrips(width, depth int) cut {
	const enoughChains = 10 // to hide a multiply-add's latency
	fitting := max(enoughChains, sparsePanel/depth/k.lanes)
	return newCut(width, min(k.scatterVectors, fitting)*k.lanes, k.lanes)
}

// SparseCost estimates the time that AddSparse takes for each number of a left
// factor with so many columns, in multiply-adds of one vector.
func (x *Indexer) SparseCost(cols, width int, density float64) float64 {
	k, depth := x.begin(), newCut(cols, spanDepth, 1).size
	strips := k.sparseStrips(width, depth)
	vectors := float64(strips.size / k.lanes)
	// A narrow strip waits for its chains. Each row is loaded and stored, and ends in a branch that is mispredicted.
	return float64(strips.count) * (density*max(1.2*vectors, 8) + (3*vectors+30)/float64(depth))
}

// DenseCost is like SparseCost, for Mul.
func (x *Indexer) DenseCost(width int) float64 { return float64(ceilDiv(width, x.begin().lanes)) + 0.2 }

// Copy copies exactly so many numbers of each row.
func (x *Indexer) Copy(dst, src Rows, width int) {
	args, rows := &x.args, dst.At.Len()
	dst.check(rows, width)
	src.check(rows, width)
	args.rows, args.depth, args.a, args.aRows, args.c, args.cRows = rows, width, src.Data, src.At.offsets, dst.Data, dst.At.offsets
	x.begin().indexedCopy(args)
}

// CopyMatrix copies src, which is not empty and may be a transpose, to rows that begin stride apart in dst.
func (x *Indexer) CopyMatrix(dst []float32, stride int, src Matrix) {
	src.check()
	Matrix{Data: dst, Rows: src.Rows, Cols: src.Cols, RowStride: stride, ColStride: 1}.check()
	x.begin()
	x.thread.move(view{dst, stride}, src)
}
