package gemm

import "github.com/lockstep/lockstep/internal/raw"

// spanDepth is the most columns in a span: one for each bit of a mask.
const spanDepth = 64

// left is the left factor of a product, packed as spans of its columns.
type left struct {
	source Matrix
	spans  []span
	values []float32
	masks  []uint64
}

// span is a few adjacent columns of a left factor, and where their zeros are.
type span struct {
	from, depth int
	values      view
	masks       []uint64
	density     float64
}

func (l *left) reset(a Matrix) { l.source, l.spans = a, l.spans[:0] }

// addSpans adds at least one span, so that a chain of no products is finished like any other.
func (l *left) addSpans(from, to int) {
	for more := true; more; more = from < to {
		depth := min(spanDepth, to-from)
		l.spans = append(l.spans, span{from: from, depth: depth})
		from += depth
	}
}

// allot gives each span its memory.
func (l *left) allot(k *kernels) {
	rows, width := l.source.Rows, 0
	for _, s := range l.spans {
		width += roundUp(s.depth, k.lanes)
	}
	l.values, l.masks = raw.Reuse(l.values, rows*width), raw.Reuse(l.masks, rows*len(l.spans))
	values := l.values
	for i := range l.spans {
		s := &l.spans[i]
		s.values = view{values, roundUp(s.depth, k.lanes)}
		s.masks = l.masks[i*rows:][:rows]
		values = values[rows*s.values.stride:]
	}
}

func (l *left) pack(i int, t *thread) {
	s, rows := &l.spans[i], l.source.Rows
	t.pack(s.values, l.source.part(0, s.from, rows, s.depth))
	t.block = block{rows: rows, cols: s.values.stride, src: s.values, masks: s.masks}
	t.mark(&t.block)
	s.density = float64(t.block.nonzeros) / float64(max(1, rows*s.depth))
}

// worthSkipping reports whether sparse beats dense on a strip of so many vectors.
// Dense does one multiply-add for each vector. Sparse also loads each vector anew,
// and on a narrow strip waits for the last multiply-add of the same chain.
func (s *span) worthSkipping(vectors int) bool {
	return s.density*float64(max(vectors+2, 8))+0.5 < float64(vectors)
}
