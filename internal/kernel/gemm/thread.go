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
	// groupRows is the rows of one kernel call, a multiple of every dense tile's height.
	groupRows = 24
	// threadWork is the fewest multiply-adds that repay waking a thread.
	threadWork = 1 << 18
)

var zeros = view{data: raw.Make[float32](widestStrip)}

// thread is the working memory of one thread.
type thread struct {
	*kernels
	tile  tile // kept here because arguments of an indirect call escape
	block block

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
	rows, cols := m.Rows, m.Cols&^(t.lanes-1) // the part that the kernels can move
	switch {
	case m.ColStride == 1:
		t.block = block{rows: rows, cols: cols, src: view{m.Data, m.RowStride}, dst: dst}
		t.copy(&t.block)
	case m.RowStride == 1:
		rows &^= t.lanes - 1
		t.block = block{rows: cols, cols: rows, src: view{m.Data, m.ColStride}, dst: dst}
		t.transpose(&t.block)
	default:
		rows = 0
	}
	if rows < m.Rows {
		gather(dst.from(rows, 0), m.part(rows, 0, m.Rows-rows, cols))
	}
	if cols < m.Cols {
		t.block = block{rows: m.Rows, cols: t.lanes, src: zeros, dst: dst.from(0, cols)}
		t.copy(&t.block)
		gather(dst.from(0, cols), m.part(0, cols, m.Rows, m.Cols-cols))
	}
}

// panel is the part of a right factor under one span and in one strip, packed.
type panel struct {
	view
	skipZeros bool
}

func (t *thread) packPanel(buffer []float32, s *span, b Matrix, col, width int) panel {
	p := panel{view: view{buffer, roundUp(width, t.lanes)}}
	t.pack(p.view, b.part(s.from, col, s.depth, width))
	// Zero times infinity is NaN, so a zero may be skipped only beside finite numbers.
	p.skipZeros = s.worthSkipping(p.stride/t.lanes) && vec.AllFinite(buffer[:s.depth*p.stride])
	return p
}

// multiply runs the chains of rows [row, row+rows) through one span. Meanwhile
// it prefetches ahead, a little at a time.
func (t *thread) multiply(s *span, row, rows int, p panel, e ends, ahead Matrix) {
	kernel, columns := t.sparse, cut{p.stride, p.stride, 1}
	if !p.skipZeros {
		kernel, columns = t.dense, newCut(p.stride, t.denseVectors*t.lanes, t.lanes)
	}
	if ahead.ColStride != 1 {
		ahead = ahead.T()
	}
	aheadRows := ceilDiv(ahead.Rows, ceilDiv(rows, groupRows))
	for r := 0; r < rows; r += groupRows {
		if n := min(aheadRows, ahead.Rows); n > 0 && ahead.ColStride == 1 {
			t.block.rows, t.block.cols, t.block.src = n, ahead.Cols, view{ahead.Data, ahead.RowStride}
			t.prefetch(&t.block)
			ahead = ahead.part(n, 0, ahead.Rows-n, ahead.Cols)
		}
		tile := &t.tile
		tile.rows, tile.depth = min(groupRows, rows-r), s.depth
		tile.a, tile.masks = s.values.from(row+r, 0), s.masks[row+r:]
		for i := range columns.count {
			col, width := columns.piece(i)
			tile.vectors, tile.ends = width/t.lanes, e.from(r, col)
			if s.depth > 0 {
				tile.b = p.from(0, col)
			}
			kernel(tile)
		}
	}
}
