package backend

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

var minusInfinity = math.Float32bits(float32(math.Inf(-1)))

func (x *x86) reserveAccumulators() {
	x.accumulators = map[*vector.Reduction][]int{}
	for _, r := range x.k.Reductions {
		count := 2 * vector.Lanes / x.lanes() // a float64 is two lanes wide
		if r.Largest {
			count = 2 // any number would do; two hide the latency
		}
		x.accumulators[r] = x.vectors.takeForever(count)
	}
}

func (x *x86) startReductions() {
	for _, r := range x.k.Reductions {
		for _, a := range x.accumulators[r] {
			if r.Largest {
				x.VBROADCASTSS(x.constants.address(minusInfinity), x.whole(a))
			} else {
				x.VXORPS(x.whole(a), x.whole(a), x.whole(a))
			}
		}
	}
}

func (x *x86) accumulate(r *vector.Reduction, at place) {
	var terms []int
	for _, n := range r.Args {
		term := x.fetch(n)
		if at.tail {
			term = x.neutralizeTail(r, term)
		}
		terms = append(terms, term)
	}
	accumulators := x.accumulators[r]
	if r.Largest {
		largest := x.whole(accumulators[at.turn%len(accumulators)])
		x.VMAXPS(largest, x.whole(terms[0]), largest)
	} else {
		first := 2 * at.turn % len(accumulators)
		x.addHalf(terms, false, accumulators[first])
		x.addHalf(terms, true, accumulators[first+1])
	}
	for _, term := range terms {
		x.vectors.read(term)
	}
}

// neutralizeTail trades term for a copy whose lanes past the end leave r as it is.
func (x *x86) neutralizeTail(r *vector.Reduction, term int) int {
	var neutral uint32
	if r.Largest {
		neutral = minusInfinity
	}
	padded := x.vectors.take(1)
	x.VBROADCASTSS(x.constants.address(neutral), x.whole(padded))
	x.masks.mergeTail(x.whole(term), x.whole(padded))
	x.vectors.read(term)
	return padded
}

// addHalf widens one half of a term, or of its two factors, and adds it to sum.
func (x *x86) addHalf(factors []int, upper bool, sum int) {
	widen := func(from int) int {
		to := x.vectors.take(1)
		if upper {
			x.upperHalf(from, to, x.size)
			from = to
		}
		x.VCVTPS2PD(sized(from, half(x.size)), x.whole(to))
		return to
	}
	a := widen(factors[0])
	switch {
	case len(factors) == 1:
		x.VADDPD(x.whole(a), x.whole(sum), x.whole(sum))
	case factors[0] == factors[1]:
		x.VFMADD231PD(x.whole(a), x.whole(a), x.whole(sum))
	default:
		b := widen(factors[1])
		x.VFMADD231PD(x.whole(a), x.whole(b), x.whole(sum))
		x.vectors.read(b)
	}
	x.vectors.read(a)
}

func (x *x86) finishReductions() {
	for i, r := range x.k.Reductions {
		total, spare := sized(x.collapse(r), reg.S128), sized(x.vectors.scratch(), reg.S128)
		switch {
		case r.Largest:
			x.VMOVSHDUP(total, spare)
			x.VMAXPS(spare, total, total)
			x.VADDSS(x.constants.address(0), total, total) // turns -0 into 0
		case r.To != nil:
			x.VCVTSD2SS(total, total, total)
		}
		switch {
		case r.To != nil:
			x.VMOVSS(total, x.rowElement(r.To))
		case r.Largest:
			x.VMOVSS(total, slot(x.ReturnIndex(i)))
		default:
			x.VMOVSD(total, slot(x.ReturnIndex(i)))
		}
	}
}

// collapse folds r's upper lanes onto its lower ones until 64 bits are left, and returns their register.
func (x *x86) collapse(r *vector.Reduction) int {
	combine := x.VADDPD
	if r.Largest {
		combine = x.VMAXPS
	}
	fold := func(from, onto int, size reg.Spec) {
		combine(sized(from, size), sized(onto, size), sized(onto, size))
	}
	accumulators := x.accumulators[r]
	for n := len(accumulators) / 2; n > 0; n /= 2 {
		for i := range n {
			fold(accumulators[n+i], accumulators[i], x.size)
		}
	}
	total, spare := accumulators[0], x.vectors.scratch()
	for size := x.size; size != reg.S128; size = half(size) {
		x.upperHalf(total, spare, size)
		fold(spare, total, half(size))
	}
	x.VUNPCKHPD(sized(total, reg.S128), sized(total, reg.S128), sized(spare, reg.S128))
	fold(spare, total, reg.S128)
	return total
}

// upperHalf copies the upper half of the first size bits of from to the lower half of to.
func (x *x86) upperHalf(from, to int, size reg.Spec) {
	source, dst := sized(from, size), sized(to, half(size))
	switch {
	case size == reg.S512:
		x.VEXTRACTF32X8(operand.U8(1), source, dst)
	case x.size == reg.S512: // reaches registers 16 to 31
		x.VEXTRACTF32X4(operand.U8(1), source, dst)
	default:
		x.VEXTRACTF128(operand.U8(1), source, dst)
	}
}

func half(size reg.Spec) reg.Spec {
	if size == reg.S512 {
		return reg.S256
	}
	return reg.S128
}
