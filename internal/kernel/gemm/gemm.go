// Package gemm multiplies float32 matrices, with the same bits on every
// instruction set and number of threads.
//
// Each element of a product is one chain of fused multiply-adds over k in rising
// order, to which +0 is added at the end. Threads divide the elements, never k.
//
// Where the left factor has many zeros, their products are skipped. That changes
// no bit. Adding a product of ±0 can only turn a sum of -0 into +0, as the last
// addition does anyway. And a zero is not skipped where it might meet an
// infinity or a NaN, so it gives NaN as IEEE 754 says.
//
// The left factor is packed as spans of 64 columns. The result is cut into
// strips of columns and bands of rows. The piece of the right factor under one
// span and in one strip is a panel, which stays in cache while a band uses it.
package gemm

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
)

// Options say how the chains of a product start and end. They start at zero by default.
type Options struct {
	// Bias starts the chains of column j at Bias[j].
	Bias []float32
	// Continue starts each chain at the number that is already in the result,
	// so that a product computed in slices of k has the bits of the whole.
	Continue bool
	// ReLU replaces negative results with zero.
	ReLU bool
}

// Multiplier holds the working memory of products. It is not safe for concurrent use.
type Multiplier struct {
	team   team
	direct *directProduct

	// The product in progress.
	a             left
	b, c          Matrix
	options       Options
	strips, bands cut

	packSpan, multiplyPart func(i, thread int) // bound once, as binding allocates
}

// NewMultiplier returns a Multiplier that uses up to so many threads.
func NewMultiplier(threads int) *Multiplier {
	m := &Multiplier{team: newTeam(threads)}
	m.direct = newDirectProduct(m.team)
	m.packSpan = func(i, thread int) { m.a.pack(i, m.team[thread]) }
	m.multiplyPart = func(i, thread int) { m.part(m.team[thread], i/m.bands.count, i%m.bands.count) }
	return m
}

// Mul sets c to the product of a and b. The numbers in a row of c must be
// adjacent, and c must not overlap a or b.
func (m *Multiplier) Mul(c, a, b Matrix, options Options) {
	checkFactors(a, b)
	c.check()
	if c.Rows != a.Rows || c.Cols != b.Cols || c.ColStride != 1 {
		panic(fmt.Sprintf("gemm: a %dx%d product does not fit %dx%d with a column stride of %d", a.Rows, b.Cols, c.Rows, c.Cols, c.ColStride))
	}
	if c.Cols == 0 {
		return
	}
	if isDirect(c, a) {
		m.direct.mul(c, a, b, options)
		return
	}
	k := m.team.begin()
	m.b, m.options, m.strips = b, options, k.strips(c.Cols)
	packed := newCut(c.Rows, bandRows, 1)
	for i := range packed.count {
		row, rows := packed.piece(i)
		threads := m.team.worth(rows * a.Cols * max(c.Cols, k.lanes))
		m.c, m.bands = c.part(row, 0, rows, c.Cols), bands(rows, m.strips, threads)
		m.a.reset(a.part(row, 0, rows, a.Cols))
		m.a.addSpans(0, a.Cols)
		m.a.allot(k)
		parallel.For(threads, len(m.a.spans), m.packSpan)
		parallel.For(threads, m.strips.count*m.bands.count, m.multiplyPart)
	}
}

// part computes one band of one strip.
func (m *Multiplier) part(t *thread, strip, band int) {
	col, width := m.strips.piece(strip)
	row, rows := m.bands.piece(band)
	c := m.c.part(row, col, rows, width)
	t.panel, t.chains = raw.Reuse(t.panel, spanDepth*m.strips.size), raw.Reuse(t.chains, m.bands.size*m.strips.size)
	chains := view{t.chains, roundUp(width, t.lanes)}
	// Kernels move whole vectors, so a ragged strip is finished in chains and then copied.
	result, ragged := view{c.Data, c.RowStride}, width != chains.stride
	if ragged {
		result = chains
	}

	start := zeros
	switch {
	case m.options.Continue:
		start = result
		if ragged {
			t.pack(chains, c)
		}
	case m.options.Bias != nil:
		t.bias = raw.Reuse(t.bias, widestStrip)
		start = view{data: t.bias}
		t.pack(start, RowMajor(m.options.Bias[col:col+width], 1, width))
	}
	tile := &t.tile
	tile.start, tile.add, tile.dst, tile.relu = start, view{}, chains, false
	for i := range m.a.spans {
		if i == len(m.a.spans)-1 {
			tile.dst, tile.relu = result, m.options.ReLU
		}
		p := t.packPanel(t.panel, &m.a.spans[i], m.b, col, width)
		t.expect(m.after(strip, i))
		t.multiply(&m.a.spans[i], row, rows, &p)
		tile.start = chains
	}
	if ragged {
		copyGo(&block{rows: rows, cols: width, src: chains, dst: view{c.Data, c.RowStride}})
	}
}

// after returns the part of b that is packed after the given one, if any.
func (m *Multiplier) after(strip, span int) Matrix {
	if span++; span == len(m.a.spans) {
		strip, span = strip+1, 0
	}
	if strip == m.strips.count {
		return Matrix{}
	}
	col, width := m.strips.piece(strip)
	return m.b.part(m.a.spans[span].from, col, m.a.spans[span].depth, width)
}
