package gpt

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// band is how many queries are scored at a time, against the keys up to the last of them.
const band = gemm.Unit

// head computes one head of attention for one sequence at a time, in memory that stays in cache.
// It never holds more than one band of scores, and finds them again for the gradient.
type head struct {
	gemm.Direct
	mover gemm.Indexer
	// Copies of the arguments, and the results, in whole vectors.
	query, key, keyT, value, valueT, out, outGrad gemm.Matrix
	queryGrad, keyGrad, valueGrad                 gemm.Matrix
	scores, scoreGrads                            gemm.Matrix
	causal                                        gemm.Matrix
	totals                                        [band]float32
}

// The parts of attention's input.
const (
	query = iota
	key
	value
)

func (h *head) forward(in [3]gemm.Matrix, out gemm.Matrix, logSumExp []float32, scale float32) {
	h.prepare(in, scale)
	resize(&h.out, out.Rows, out.Cols)
	for from := 0; from < out.Rows; from += band {
		to := min(from+band, out.Rows)
		h.score(from, to, out.Cols)
		scores, top, totals, mixed := h.scores.Data, logSumExp[from:to], h.totals[:to-from], rows(h.out, from, to)
		kernel.RowMax(top, scores, h.scores.Cols)
		kernel.RowExp(scores, totals, scores, top, h.scores.Cols)
		kernel.SoftmaxTotals(top, totals)
		h.Mul(mixed, gemm.Matrix{}, columns(h.scores, to), rows(h.value, 0, to))
		kernel.RowScale(numbers(mixed), numbers(mixed), totals, mixed.Cols)
	}
	h.store(out, h.out)
}

func (h *head) backward(in, inGrad [3]gemm.Matrix, out, outGrad gemm.Matrix, logSumExp []float32, scale float32) {
	h.prepare(in, scale)
	h.transpose(&h.valueT, h.value, out.Cols)
	h.load(&h.out, out)
	h.load(&h.outGrad, outGrad)
	resize(&h.queryGrad, out.Rows, out.Cols)
	resize(&h.keyGrad, out.Rows, out.Cols)
	resize(&h.valueGrad, out.Rows, out.Cols)
	// The last band reaches every key, so it comes first and starts their gradients.
	for from := (out.Rows - 1) / band * band; from >= 0; from -= band {
		to := min(from+band, out.Rows)
		mixedGrad, means := rows(h.outGrad, from, to), h.totals[:to-from]
		h.score(from, to, out.Cols)
		resize(&h.scoreGrads, to-from, to)
		h.Mul(h.scoreGrads, gemm.Matrix{}, columns(mixedGrad, out.Cols), columns(h.valueT, h.scores.Cols))
		kernel.RowDot(means, numbers(mixedGrad), numbers(rows(h.out, from, to)), h.out.Cols)
		kernel.AttentionGrad(h.scores.Data, h.scoreGrads.Data, logSumExp[from:to], means, h.scores.Cols)

		var keyStart, valueStart gemm.Matrix
		if to < out.Rows {
			keyStart, valueStart = rows(h.keyGrad, 0, to), rows(h.valueGrad, 0, to)
		}
		h.Mul(rows(h.valueGrad, 0, to), valueStart, columns(h.scores, to).T(), mixedGrad)
		h.Mul(rows(h.keyGrad, 0, to), keyStart, columns(h.scoreGrads, to).T(), rows(h.query, from, to))
		h.Mul(rows(h.queryGrad, from, to), gemm.Matrix{}, columns(h.scoreGrads, to), rows(h.key, 0, to))
	}
	vec.Scale(h.queryGrad.Data, scale)
	h.store(inGrad[query], h.queryGrad)
	h.store(inGrad[key], h.keyGrad)
	h.store(inGrad[value], h.valueGrad)
}

// prepare loads what both passes need.
func (h *head) prepare(in [3]gemm.Matrix, scale float32) {
	h.load(&h.query, in[query])
	vec.Scale(h.query.Data, scale)
	h.load(&h.key, in[key])
	h.load(&h.value, in[value])
	h.transpose(&h.keyT, h.key, in[key].Cols)
	if h.causal.Cols >= h.keyT.Cols {
		return
	}
	// Zeros, but for -Inf above the diagonal of the last square.
	resize(&h.causal, band, h.keyT.Cols)
	clear(h.causal.Data)
	for r := range band {
		row := numbers(rows(h.causal, r, r+1))
		vec.Fill(row[len(row)-band+r+1:], float32(math.Inf(-1)))
	}
}

// score fills h.scores for some queries. The score of a later key starts at -Inf, and so stays there.
func (h *head) score(from, to, size int) {
	resize(&h.scores, to-from, to)
	start := columns(rows(h.causal, 0, to-from), h.scores.Cols)
	start.Data = start.Data[h.causal.Cols-start.Cols:]
	h.Mul(h.scores, start, columns(rows(h.query, from, to), size), columns(h.keyT, h.scores.Cols))
}

func (h *head) load(dst *gemm.Matrix, src gemm.Matrix) {
	resize(dst, src.Rows, src.Cols)
	h.Copy(*dst, src)
}

// transpose takes the first columns of src. It leaves an odd number of
// vectors between rows, so that long ones do not collide in the cache.
func (h *head) transpose(dst *gemm.Matrix, src gemm.Matrix, cols int) {
	resize(dst, src.Cols, padded(src.Rows)|gemm.Unit)
	dst.Cols = padded(src.Rows)
	h.Copy(*dst, src.T())
	dst.Rows = cols
}

func (h *head) store(dst, src gemm.Matrix) {
	h.mover.CopyMatrix(dst.Data, dst.RowStride, columns(src, dst.Cols))
}

func padded(cols int) int { return (cols + gemm.Unit - 1) / gemm.Unit * gemm.Unit }

// resize makes m a matrix of undefined numbers, with its columns rounded up to whole vectors.
func resize(m *gemm.Matrix, rows, cols int) {
	*m = gemm.RowMajor(raw.Reuse(m.Data, rows*padded(cols)), rows, padded(cols))
}

func rows(m gemm.Matrix, from, to int) gemm.Matrix {
	m.Data, m.Rows = m.Data[from*m.RowStride:], to-from
	return m
}

// columns returns the first n.
func columns(m gemm.Matrix, n int) gemm.Matrix {
	m.Cols = n
	return m
}

// numbers returns those of a matrix with no gaps between its rows.
func numbers(m gemm.Matrix) []float32 { return m.Data[:m.Rows*m.Cols] }
