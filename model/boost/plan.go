package boost

import "github.com/lockstep/lockstep/internal/kernel/histogram"

const (
	growthBudget = 160 << 20 // bytes for the trees that grow together
	reduceBudget = 8 << 20   // bytes of histograms in one reduce
	maxPairs     = 4096      // in one reduce
	treeRowBytes = 8 + 2     // a growing tree has a cell and a place for each row
)

// plan is how a round's work is divided. It changes speed and memory, never a tree.
// It does not depend on the ring, so that all workers make the same reduces.
type plan struct {
	// byColumns gives each shard some blocks of features, over all the rows, so that only
	// the best splits cross the ring. Otherwise a shard has its rows, and histograms cross it.
	byColumns bool
	trees     int // that grow together
	pairs     int // of nodes in one reduce; a whole level, if that fits
	kept      int // the most histograms that wait for their node's children
}

func newPlan(rows, cells, outputs, depth int) plan {
	histogramBytes := 8 * cells
	widest := min(1<<max(depth-2, 0), rows) // pairs in a tree's last level of splits
	// By columns, every worker routes every row through each level. That is cheaper than sending many more cells.
	p := plan{byColumns: widest*cells > rows*depth}

	most := max(growthBudget/(widest*histogramBytes+rows*treeRowBytes), 1)
	p.trees = ceilDiv(outputs, ceilDiv(outputs, most))
	p.pairs, p.kept = p.trees*widest, p.trees*widest
	if affordable := growthBudget / histogramBytes; p.kept > affordable {
		// Going depth first, each level has at most one reduce's worth of pairs waiting.
		p.pairs = max(affordable/depth, 1)
		p.kept = p.pairs * depth
	}
	if p.pairs = min(p.pairs, maxPairs); !p.byColumns {
		p.pairs = min(p.pairs, max(reduceBudget/histogramBytes, 1))
	}
	return p
}

// Scratch leaves out what is spilled. It takes every feature to have all its bins.
func (b *booster) Scratch(shards, rows int) int64 {
	held, all := shards*rows, max(b.env.Batch, 1)
	blocks := ceilDiv(b.env.Schema.Features(), lanes)
	p := newPlan(all, blocks*histogram.Cells, b.outputs, b.MaxDepth)
	histograms := p.kept + p.pairs*(2+min(b.env.Threads, shards))
	if p.byColumns {
		held, histograms = all, ceilDiv(p.kept*shards, max(b.env.Shards, 1))
	}
	bytes := 8*histograms*blocks*histogram.Cells + 2*held*p.trees +
		min(8*held*p.trees, spillAbove) + min(held*blocks*lanes, spillAbove) + min(held*4*(b.outputs+1), spillAbove)
	if b.env.Data != nil && b.env.Data.Eval != nil {
		bytes += b.env.Data.Eval.Rows() * 4 * (b.outputs + 1)
	}
	return int64(bytes)
}
