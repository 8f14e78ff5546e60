package gemm

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
)

// A left factor with no zeros to skip need not be packed: the kernels can read it where it lies.

const (
	// Unit is a whole number of vectors on every instruction set.
	Unit = 16
	// pageNumbers is the stride from which each step of a chain would read another page, and the same set of the cache.
	pageNumbers = 1024
	// directStrip is about the columns of a strip, which has a whole number of the widest tiles.
	directStrip = 64
	// directPanel is the most numbers in a panel, which stays in the first-level cache.
	directPanel = spanDepth * widestStrip
)

// isDirect reports whether a product is quicker without packing a. It changes no bit.
func isDirect(c, a Matrix) bool {
	if c.Cols%Unit != 0 || a.Rows == 0 || a.Cols == 0 || a.ColStride != 1 && (a.RowStride != 1 || a.ColStride >= pageNumbers) {
		return false
	}
	const samples, rowStep, colStep = 32, 37, 101 // primes, to fall in with no pattern
	found := 0
	for i := range samples {
		if a.Data[i*rowStep%a.Rows*a.RowStride+i*colStep%a.Cols*a.ColStride] == 0 {
			found++
		}
	}
	return found <= samples/8
}

// directProduct is the part of a Multiplier that leaves the left factor in place.
type directProduct struct {
	team                  team
	a, b, c               Matrix
	options               Options
	strips, bands, depths cut
	multiplyPart          func(i, thread int)
}

func newDirectProduct(t team) *directProduct {
	p := &directProduct{team: t}
	p.multiplyPart = func(i, thread int) { p.part(t[thread], i%p.strips.count, i/p.strips.count) }
	return p
}

func (p *directProduct) mul(c, a, b Matrix, options Options) {
	k := p.team.begin()
	threads := p.team.worth(a.Rows * a.Cols * c.Cols)
	p.a, p.b, p.c, p.options = a, b, c, options
	tileCols := k.denseVectors * k.lanes
	p.strips = newCut(c.Cols, max(1, directStrip/tileCols)*tileCols, k.lanes)
	p.depths = newCut(a.Cols, directPanel/p.strips.size, Unit)
	p.bands = newCut(c.Rows, min(2*bandRows, ceilDiv(c.Rows, ceilDiv(threads, p.strips.count))), 1)
	parallel.For(threads, p.strips.count*p.bands.count, p.multiplyPart)
}

// part computes one band of one strip.
func (p *directProduct) part(t *thread, strip, band int) {
	col, width := p.strips.piece(strip)
	row, rows := p.bands.piece(band)
	t.panel = raw.Reuse(t.panel, p.depths.size*width)
	panel, result := view{t.panel, width}, view{p.c.Data, p.c.RowStride}.from(row, col)
	t.tile = tile{start: zeros, dst: result}
	switch {
	case p.options.Continue:
		t.tile.start = result
	case p.options.Bias != nil:
		t.tile.start = view{data: p.options.Bias[col : col+width]}
	}
	for i := range p.depths.count {
		from, depth := p.depths.piece(i)
		t.tile.relu = p.options.ReLU && i == p.depths.count-1
		t.pack(panel, p.b.part(from, col, depth, width))
		t.expect(p.after(strip, i))
		t.multiplyInPlace(p.a.part(row, from, rows, depth), panel, width)
		t.tile.start = result
	}
}

// after returns the part of b that is packed after the given one, if any.
func (p *directProduct) after(strip, piece int) Matrix {
	if piece++; piece == p.depths.count {
		strip, piece = strip+1, 0
	}
	if strip == p.strips.count {
		return Matrix{}
	}
	col, width := p.strips.piece(strip)
	from, depth := p.depths.piece(piece)
	return p.b.part(from, col, depth, width)
}

// multiplyInPlace is multiply for a left factor that is not packed.
func (t *thread) multiplyInPlace(a Matrix, b view, cols int) {
	run := t.dense
	t.tile.depth, t.tile.a, t.tile.b = a.Cols, view{a.Data, a.RowStride}, b
	if a.ColStride != 1 {
		run, t.tile.a.stride = t.transposed, a.ColStride
	}
	t.runTiles(run, a.Rows, cols/t.lanes, t.denseVectors, groupRows)
}

// Direct multiplies factors that are small enough to stay in cache, on the calling thread and
// with no packing. Its chains are those of Mul. It is not safe for concurrent use.
type Direct struct{ thread }

// Copy makes a right factor of src, in a dst with the same rows whose columns are src's
// rounded up to a multiple of Unit. The added columns are zero.
func (d *Direct) Copy(dst, src Matrix) {
	d.use(dst, src.Rows, roundUp(src.Cols, Unit))
	src.check()
	if src.Cols != dst.Cols {
		d.block = block{rows: dst.Rows, cols: Unit, src: zeros, dst: view{dst.Data[dst.Cols-Unit:], dst.RowStride}}
		d.copy(&d.block)
	}
	d.pack(view{dst.Data, dst.RowStride}, src)
}

// Mul sets c to start plus the product of a and b. Start may be c, or the zero Matrix. In all but a,
// the numbers in a row must be adjacent, and a multiple of Unit; in a, those in a row or a column.
func (d *Direct) Mul(c, start, a, b Matrix) {
	checkFactors(a, b)
	d.use(b, a.Cols, c.Cols)
	d.use(c, a.Rows, b.Cols)
	if a.ColStride != 1 && a.RowStride != 1 {
		panic(fmt.Sprintf("gemm: a left factor with the strides %d and %d must be packed", a.RowStride, a.ColStride))
	}
	if start.Data == nil {
		if len(d.bias) < c.Cols {
			d.bias = raw.Make[float32](c.Cols)
		}
		start = Matrix{Data: d.bias, Rows: c.Rows, Cols: c.Cols, ColStride: 1}
	}
	d.use(start, c.Rows, c.Cols)
	d.tile.start, d.tile.dst = view{start.Data, start.RowStride}, view{c.Data, c.RowStride}
	d.multiplyInPlace(a, view{b.Data, b.RowStride}, c.Cols)
}

// use checks that the kernels can take m as so many rows and columns.
func (d *Direct) use(m Matrix, rows, cols int) {
	d.kernels = &levels[kernel.Active()]
	m.check()
	if m.Rows != rows || m.Cols != cols || cols%Unit != 0 || m.ColStride != 1 {
		panic(fmt.Sprintf("gemm: %dx%d with a column stride of %d is not %dx%d in whole vectors", m.Rows, m.Cols, m.ColStride, rows, cols))
	}
}
