package data

import (
	"fmt"
	"iter"
	"math"
	"math/bits"
	"slices"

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

	// Selection sampling: a row is taken with the chance that its class still needs, so no list is kept.
	draws := random.New(seed, "holdout")
	side := func(evaluation bool) iter.Seq[int] {
		return func(yield func(int) bool) {
			left, needed := slices.Clone(sizes), slices.Clone(quotas)
			for row := range p.rows {
				class := classOf(row)
				draw, _ := bits.Mul64(draws.Uint64(uint64(row)), uint64(left[class]))
				taken := int(draw) < needed[class]
				if left[class]--; taken {
					needed[class]--
				}
				if taken == evaluation && !yield(row) {
					return
				}
			}
		}
	}
	return []selection{{p, p.rows - held, side(false)}, {p, held, side(true)}}, nil
}
