package boost

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/histogram"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// bud is a node whose fate is still open.
type bud struct {
	*sapling
	node, depth int
	total       int64
	spans       []span  // its part of each chunk's order
	cells       []int64 // its histograms of this worker's blocks, if children may need them
	found       []split // the best so far on each thread; in the end, the first is the best of all

	children [2]*bud // nil for a leaf
	closed   bool    // its children are leaves
}

type span struct{ from, to int32 }

func (b *bud) rows(chunk int) []uint16 {
	return b.order[chunk*chunkRows:][b.spans[chunk].from:b.spans[chunk].to]
}

// pair is two siblings. One's rows are counted into histograms, and the other's
// histograms are derived, as their parent's less those. A root has no sibling.
type pair struct{ counted, derived *bud }

// growth is the buds of the trees that are growing.
type growth struct {
	waiting []pair // a stack
	level   []pair // those of the current reduce
	buds    []*bud // of the level's pairs

	spareBuds  []*bud
	spareCells [][]int64
}

// grow completes the growing trees, and adds their leaves to the margins.
func (t *trainer) grow(ctx context.Context, ring tensor.Summer) error {
	g := &t.growth
	g.waiting = g.waiting[:0]
	for _, s := range t.growing {
		root := t.newBud(s, 0, 0, 0)
		for chunk := range root.spans {
			root.spans[chunk] = span{0, int32(min(chunkRows, t.matrix.rows-chunk*chunkRows))}
			root.total += s.chunkTotals[chunk]
		}
		g.waiting = append(g.waiting, pair{counted: root})
	}
	for len(g.waiting) > 0 {
		t.takeLevel()
		if err := t.findSplits(ctx, ring); err != nil {
			return err
		}
		for _, b := range g.buds {
			t.decide(b)
		}
		t.each(t.matrix.chunks()*len(g.buds), t.tasks.route)
		for _, b := range g.buds {
			t.retire(b)
		}
	}
	return nil
}

func (t *trainer) newBud(s *sapling, node, depth int, total int64) *bud {
	b, ok := pop(&t.growth.spareBuds)
	if !ok {
		b = &bud{spans: make([]span, t.matrix.chunks()), found: make([]split, len(t.threads))}
	}
	*b = bud{sapling: s, node: node, depth: depth, total: total, spans: b.spans, found: b.found}
	for i := range b.found {
		b.found[i] = split{score: histogram.NoScore}
	}
	return b
}

func pop[T any](stack *[]T) (top T, ok bool) {
	if n := len(*stack); n > 0 {
		top, *stack, ok = (*stack)[n-1], (*stack)[:n-1], true
	}
	return top, ok
}

// takeLevel takes the pairs for one reduce off the stack.
func (t *trainer) takeLevel() {
	g := &t.growth
	rest := max(len(g.waiting)-t.plan.pairs, 0)
	g.level, g.waiting, g.buds = append(g.level[:0], g.waiting[rest:]...), g.waiting[:rest], g.buds[:0]
	for _, p := range g.level {
		if g.buds = append(g.buds, p.counted); p.derived != nil {
			g.buds = append(g.buds, p.derived)
		}
		if p.counted.depth+1 < t.MaxDepth && t.ownBlocks.Len() > 0 {
			p.counted.cells, _ = pop(&g.spareCells)
			last := t.blocks[t.ownBlocks.To-1]
			p.counted.cells = raw.Reuse(p.counted.cells, last.offset+last.cells-t.blocks[t.ownBlocks.From].offset)
		}
	}
}

// decide makes a bud's node a leaf, or a split with two leaves.
func (t *trainer) decide(b *bud) {
	best, gain := &b.found[0], 0.0
	if best.score != histogram.NoScore {
		gain = b.gain(b.total, best.left)
	}
	if gain <= 0 || gain < b.minGain {
		b.nodes[b.node].value = b.leafValue(b.total)
		return
	}
	n := node{feature: best.feature, left: int32(len(b.nodes)), gain: float32(gain), missingLeft: best.missingLeft}
	if f := &t.features[best.feature]; f.categories == nil {
		n.value = numberOf(f.edges[best.bin+1])
	} else {
		n.listed = make([]int32, best.codes)
		for i := range n.listed {
			n.listed[i] = f.categories[best.listed[i]]
		}
		slices.Sort(n.listed)
	}
	b.nodes[b.node] = n
	right := b.total - best.left
	for side, total := range [2]int64{best.left, right} {
		b.children[side] = t.newBud(b.sapling, len(b.nodes), b.depth+1, total)
		b.nodes = append(b.nodes, node{feature: leaf, value: b.leafValue(total)})
	}
	b.closed = b.depth+1 == t.MaxDepth || !b.canSplit(best.left) && !b.canSplit(right)
}

// route hands one chunk of a bud's rows to its children, and adds the value of any leaf that they reach.
func (t *trainer) route(task, thread int) {
	chunk, b := task/len(t.growth.buds), t.growth.buds[task%len(t.growth.buds)]
	rows, margins := b.rows(chunk), t.margins.column(b.output)[chunk*chunkRows:]
	if b.children[0] == nil {
		addLeaf(margins, rows, b.nodes[b.node].value)
		return
	}
	whole, lefts := b.spans[chunk], 0
	if len(rows) > 0 {
		f := &t.features[b.found[0].feature]
		scratch := t.threads[thread]
		sides := scratch.sides[:f.lanes()]
		b.found[0].markLeft(sides, f)
		lefts = histogram.Partition(rows, scratch.rights[:], t.matrix.chunk(f.block, chunk)[f.lane:], sides)
	}
	middle := whole.from + int32(lefts)
	b.children[0].spans[chunk], b.children[1].spans[chunk] = span{whole.from, middle}, span{middle, whole.to}
	if b.closed {
		for _, child := range b.children {
			addLeaf(margins, child.rows(chunk), b.nodes[child.node].value)
		}
	}
}

func addLeaf(margins []float32, rows []uint16, value float32) {
	for _, row := range rows {
		margins[row] += value
	}
}

// retire puts a bud's children on the stack if they may split, and keeps its memory for reuse.
func (t *trainer) retire(b *bud) {
	g := &t.growth
	if left, right := b.children[0], b.children[1]; b.closed {
		g.spareBuds = append(g.spareBuds, left, right)
	} else if left != nil {
		if t.effort(left) > t.effort(right) {
			left, right = right, left
		}
		right.cells, b.cells = b.cells, nil
		g.waiting = append(g.waiting, pair{counted: left, derived: right})
	}
	if b.cells != nil {
		g.spareCells = append(g.spareCells, b.cells)
	}
	g.spareBuds = append(g.spareBuds, b)
}

// effort stands for the work of counting a bud's rows, and is the same on every worker.
func (t *trainer) effort(b *bud) (rows int32) {
	if !t.plan.byColumns {
		return histogram.Hessian(b.total) // no worker knows how many rows the others have
	}
	for _, s := range b.spans {
		rows += s.to - s.from
	}
	return rows
}
