package data

import (
	"fmt"
	"iter"
	"math"
	"math/bits"

	"github.com/lockstep/lockstep/tensor/random"
)

// holdOut splits a part into rows for training and for evaluation, each in their
// first order. Every class gives its share, but keeps at least one row for training.
func holdOut(p *part, share float64, seed uint64) ([]selection, error) {
	if p.holdOut != nil {
		return p.holdOut(share)
	}
	classOf := func(row int) int {
		if p.classes == nil {
			return 0
		}
		return int(p.label(row)[0])
	}
	sizes := make([]int, max(len(p.classes), 1))
	for row := range p.rows {
		sizes[classOf(row)]++
	}

	quotas := make([]int, len(sizes))
	seen, held := 0, 0
	for class, size := range sizes {
		// Rounding the running total keeps many small classes from all rounding one way.
		due := func(rows int) int { return int(math.Round(share * float64(rows))) }
		quotas[class] = max(0, min(due(seen+size)-due(seen), size-1))
		seen, held = seen+size, held+quotas[class]
	}
	if held == 0 {
		return nil, fmt.Errorf("%v of %d rows leaves none for evaluation: raise it, or remove the key", share, p.rows)
	}

	// Selection sampling: a row is taken with the chance that its class still needs. One bit is kept for each.
	draws, taken := random.New(seed, "holdout"), make([]byte, (p.rows+7)/8)
	for row := range p.rows {
		class := classOf(row)
		if draw, _ := bits.Mul64(draws.Uint64(uint64(row)), uint64(sizes[class])); int(draw) < quotas[class] {
			taken[row/8] |= 1 << (row % 8)
			quotas[class]--
		}
		sizes[class]--
	}
	side := func(bit byte) iter.Seq[int] {
		return func(yield func(int) bool) {
			for row := range p.rows {
				if taken[row/8]>>(row%8)&1 == bit && !yield(row) {
					return
				}
			}
		}
	}
	return []selection{{p, p.rows - held, side(0)}, {p, held, side(1)}}, nil
}
