package gemm

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	// widestStrip is the most columns of a strip. A panel of spanDepth such rows stays in the first-level cache.
	widestStrip = 128
	// bandRows is the most rows of a band. A band's unfinished sums stay in the second-level cache.
	bandRows = 256
	// groupRows is the rows between two prefetches, a multiple of every dense tile's height.
	groupRows = 48
	// sparseGroups is how many bursts of prefetches a band of sparse tiles has. Longer ones stall the core.
	sparseGroups = 10
	// threadWork is the fewest multiply-adds that repay waking a thread.
	threadWork = 1 << 18
)

var zeros = view{data: raw.Make[float32](widestStrip)}

// thread is the working memory of one thread.
type thread struct {
	*kernels
	tile  tile // kept here because arguments of an indirect call escape
	block block
	ahead Matrix

	bias, panel, chains, sums []float32
}

// team is the threads of a Multiplier or a Folder.
type team []*thread

func newTeam(threads int) team {
	t := make(team, max(threads, 1))
	for i := range t {
		t[i] = new(thread)
	}
	return t
}

// begin puts the team on the active instruction set.
func (t team) begin() *kernels {
	k := &levels[kernel.Active()]
	for _, member := range t {
		member.kernels = k
	}
	return k
}

// worth returns how many threads so many multiply-adds can keep busy.
func (t team) worth(work int) int { return min(len(t), 1+work/threadWork) }

func (k *kernels) strips(cols int) cut { return newCut(cols, k.stripVectors*k.lanes, k.lanes) }

// bands cuts rows finely enough to give each thread a part of some strip.
func bands(rows int, strips cut, threads int) cut {
	return newCut(rows, min(bandRows, ceilDiv(rows, ceilDiv(threads, strips.count))), 1)
}

// pack copies m to dst, and fills the rest of each row's last vector with zeros.
func (t *thread) pack(dst view, m Matrix) {
	if m.Rows == 0 || m.Cols == 0 {
		return
	}
	if m.Cols%t.lanes != 0 {
		t.block = block{rows: m.Rows, cols: t.lanes, src: zeros, dst: dst.from(0, m.Cols&^(t.lanes-1))}
		t.copy(&t.block)
	}
	t.move(dst, m)
}

// move copies m, which is not empty, to dst. Kernels move whole
// vectors, so a ragged edge is moved again as the last whole one.
func (t *thread) move(dst view, m Matrix) {
	rows, cols := m.Rows&^(t.lanes-1), m.Cols&^(t.lanes-1)
	switch {
	case m.ColStride == 1 && cols == 0:
		copyGo(&block{rows: m.Rows, cols: m.Cols, src: view{m.Data, m.RowStride}, dst: dst})
		return
	case m.ColStride == 1:
		t.block = block{rows: m.Rows, cols: cols, src: view{m.Data, m.RowStride}, dst: dst}
		t.copy(&t.block)
	case m.RowStride == 1 && rows > 0 && cols > 0:
		t.block = block{rows: cols, cols: rows, src: view{m.Data, m.ColStride}, dst: dst}
		t.transpose(&t.block)
		if last := m.Rows - t.lanes; rows < m.Rows {
			t.move(dst.from(last, 0), m.part(last, 0, t.lanes, cols))
		}
	default:
		gather(dst, m)
		return
	}
	if last := m.Cols - t.lanes; cols < m.Cols {
		t.move(dst.from(0, last), m.part(0, last, m.Rows, t.lanes))
	}
}

// panel is the part of a right factor under one span and in one strip, packed.
type panel struct {
	view
	vectors   int
	skipZeros bool
}

func (t *thread) packPanel(buffer []float32, s *span, b Matrix, col, width int) panel {
	vectors := ceilDiv(width, t.lanes)
	p := panel{view: view{buffer, vectors * t.lanes}, vectors: vectors}
	t.pack(p.view, b.part(s.from, col, s.depth, width))
	// Zero times infinity is NaN, so a zero may be skipped only beside finite numbers.
	p.skipZeros = s.worthSkipping(vectors) && vec.AllFinite(buffer[:s.depth*p.stride])
	return p
}

// multiply runs the chains of rows [row, row+rows) through one span, from and to the
// views in t.tile. Meanwhile it prefetches t.ahead, a little at a time.
func (t *thread) multiply(s *span, row, rows int, p *panel) {
	run, widest, group := t.sparse, p.vectors, max(rows/sparseGroups, 6)
	if !p.skipZeros {
		run, widest, group = t.dense, t.denseVectors, groupRows
	}
	t.tile.depth, t.tile.a, t.tile.masks, t.tile.b = s.depth, s.values.from(row, 0), s.masks[row:], p.view
	t.runTiles(run, rows, p.vectors, widest, group)
}

// runTiles covers so many rows and vectors with t.tile.
func (t *thread) runTiles(run func(*tile), rows, vectors, widest, group int) {
	aheadRows := ceilDiv(t.ahead.Rows, ceilDiv(max(rows, 1), group))
	if aheadRows == 0 {
		group = rows
	}
	tile := &t.tile
	for tile.row = 0; tile.row < rows; tile.row += group {
		t.prefetchRows(aheadRows)
		tile.rows = min(group, rows-tile.row)
		for done := 0; done < vectors; done += tile.vectors {
			tile.col, tile.vectors = done*t.lanes, min(widest, vectors-done)
			if vectors-done == widest+1 { // a tile of one vector is slow
				tile.vectors--
			}
			run(tile)
		}
	}
}

// expect names the numbers that will be read after the next multiply.
func (t *thread) expect(m Matrix) {
	if m.ColStride != 1 {
		m = m.T()
	}
	if m.ColStride != 1 || m.Cols == 0 {
		m.Rows = 0
	}
	t.ahead = m
}

func (t *thread) prefetchRows(n int) {
	m := &t.ahead
	if n = min(n, m.Rows); n == 0 {
		return
	}
	t.block.rows, t.block.cols, t.block.src = n, m.Cols, view{m.Data, m.RowStride}
	t.prefetch(&t.block)
	if m.Rows -= n; m.Rows > 0 {
		m.Data = m.Data[n*m.RowStride:]
	}
}
