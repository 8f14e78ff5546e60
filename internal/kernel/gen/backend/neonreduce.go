package backend

import (
	"github.com/lockstep/lockstep/internal/kernel/gen/arm64"
	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

func (x *neon) reserveAccumulators() {
	x.accumulators = map[*vector.Reduction][]int{}
	for _, r := range x.k.Reductions {
		count := vector.Lanes / 2 // a register holds two float64s
		if r.Largest {
			count = 2
		}
		x.accumulators[r] = x.vectors.takeForever(count)
	}
}

func (x *neon) startReductions() {
	for _, r := range x.k.Reductions {
		for _, a := range x.accumulators[r] {
			if r.Largest {
				x.loadConstant(minusInfinity, a)
			} else {
				x.Do(arm64.Zero, a)
			}
		}
	}
}

func (x *neon) accumulate(r *vector.Reduction, at place) {
	var terms []int
	for _, n := range r.Args {
		terms = append(terms, x.fetch(n))
	}
	switch accumulators := x.accumulators[r]; {
	case r.Largest: // FMAXNM would not skip a signalling NaN
		largest, larger := accumulators[at.turn%len(accumulators)], x.vectors.scratch()
		x.Do(arm64.FCMGT, larger, terms[0], largest)
		x.Do(arm64.BIT, largest, terms[0], larger)
	case at.tail: // the next lane gains +0, which changes no sum, as none is -0
		x.addWidened(arm64.WidenFirst, terms, accumulators[0])
	default:
		x.addWidened(arm64.FCVTL, terms, accumulators[2*at.turn])
		x.addWidened(arm64.FCVTL2, terms, accumulators[2*at.turn+1])
	}
	for _, term := range terms {
		x.vectors.read(term)
	}
}

// addWidened widens part of a term, or of its two factors, and adds it to sum.
func (x *neon) addWidened(widen arm64.Op, factors []int, sum int) {
	a := x.vectors.take(1)
	x.Do(widen, a, factors[0])
	switch {
	case len(factors) == 1:
		x.Do(arm64.FADDD, sum, sum, a)
	case factors[0] == factors[1]:
		x.Do(arm64.FMLAD, sum, a, a)
	default:
		b := x.vectors.scratch()
		x.Do(widen, b, factors[1])
		x.Do(arm64.FMLAD, sum, a, b)
	}
	x.vectors.read(a)
}

// rotateSums brings the next element's lane to the front, after so many elements. The lanes
// need not be turned back: halving a ring of them adds the same pairs wherever it starts.
func (x *neon) rotateSums(elements int) {
	for _, r := range x.k.Reductions {
		if r.Largest || elements == vector.Lanes {
			continue
		}
		sums, step, saved := x.accumulators[r], max(1, elements/2), x.vectors.scratch()
		for first := range step {
			x.Move(saved, sums[first])
			for i := first; i < len(sums); i += step {
				next := saved
				if i+step < len(sums) {
					next = sums[i+step]
				}
				if elements == 1 {
					x.Do(arm64.Straddle, sums[i], sums[i], next)
				} else {
					x.Move(sums[i], next)
				}
			}
		}
	}
}

func (x *neon) finishReductions() {
	for i, r := range x.k.Reductions {
		total := x.collapse(r)
		switch {
		case r.To != nil:
			if !r.Largest {
				x.Line("FCVTDS F%d, F%[1]d", total)
			}
			x.Line("FMOVS F%d, (%s)", total, x.pointers[r.To])
		case r.Largest:
			x.Line("FMOVS F%d, %s", total, address(x.frame.Results().At(i)))
		default:
			x.Line("FMOVD F%d, %s", total, address(x.frame.Results().At(i)))
		}
	}
}

// collapse folds r's upper lanes onto its lower ones until one is left, and returns its register.
func (x *neon) collapse(r *vector.Reduction) int {
	combine, across := arm64.FADDD, arm64.FADDPD
	if r.Largest {
		combine, across = arm64.FMAX, arm64.FMAXV
	}
	lanes := x.accumulators[r]
	for ; len(lanes) > 1; lanes = lanes[:len(lanes)/2] {
		for i, upper := range lanes[len(lanes)/2:] {
			x.Do(combine, lanes[i], lanes[i], upper)
		}
	}
	total := lanes[0]
	x.Do(across, total, total)
	if r.Largest { // turn -0 into 0
		zero := x.vectors.scratch()
		x.Do(arm64.Zero, zero)
		x.Do(arm64.FADD, total, total, zero)
	}
	return total
}
