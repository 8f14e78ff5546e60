package backend

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel/gen/arm64"
	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// neonInstructions are the operations that are one plain instruction.
var neonInstructions = map[vector.Op]arm64.Op{
	vector.OpAdd:    arm64.FADD,
	vector.OpSub:    arm64.FSUB,
	vector.OpMul:    arm64.FMUL,
	vector.OpDiv:    arm64.FDIV,
	vector.OpSqrt:   arm64.FSQRT,
	vector.OpEqual:  arm64.FCMEQ,
	vector.OpFloat:  arm64.SCVTF,
	vector.OpAddInt: arm64.ADD,
	vector.OpSubInt: arm64.SUB,
	vector.OpMulInt: arm64.MUL,
	vector.OpAnd:    arm64.AND,
	vector.OpXor:    arm64.EOR,
}

// oneVector does all of the kernel's work for one vector of elements or, in the tail, for one element.
func (x *neon) oneVector(at place) {
	for _, n := range x.steps {
		x.held[n] = x.step(n, at)
	}
	for _, s := range x.k.Stores {
		if value := x.consume(s.Value)[0]; at.tail {
			x.Line("FMOVS F%d, (%s)", value, x.pointers[s.To])
		} else {
			x.StoreVectors(x.pointers[s.To], at.turn, value)
		}
	}
	for _, r := range x.k.Reductions {
		x.accumulate(r, at)
	}
}

// step computes n, and returns its register.
func (x *neon) step(n *vector.Node, at place) int {
	plain := func(op arm64.Op, args ...*vector.Node) int {
		sources := x.consume(args...)
		dst := x.vectors.take(x.reads[n])
		x.Do(op, append([]int{dst}, sources...)...)
		return dst
	}
	switch n.Op {
	case vector.OpParam:
		return x.load(n.Param, at, x.reads[n])
	case vector.OpBits, vector.OpFromBits:
		return x.rename(n)
	case vector.OpFMA:
		return x.fma(n)
	case vector.OpMin, vector.OpMax:
		return x.extreme(n)
	case vector.OpSelect:
		return x.choose(n)
	case vector.OpLess:
		return plain(arm64.FCMGT, n.Args[1], n.Args[0])
	case vector.OpLessEqual:
		return plain(arm64.FCMGE, n.Args[1], n.Args[0])
	case vector.OpShiftLeft:
		return plain(arm64.SHL(n.Bits), n.Args...)
	case vector.OpShiftRight:
		return plain(arm64.SSHR(n.Bits), n.Args...)
	}
	op, ok := neonInstructions[n.Op]
	if !ok {
		panic(fmt.Sprint("backend: NEON lacks operation ", n.Op))
	}
	return plain(op, n.Args...)
}

func (x *neon) load(p *vector.Param, at place, reads int) int {
	r, from, bytes := x.vectors.take(reads), x.pointers[p], p.Kind == vector.KindBytes
	switch {
	case bytes && at.tail:
		x.Line("VLD1R (%s), [V%d.B8]", from, r)
	case bytes:
		x.Line("FMOVS %d(%s), F%d", at.turn*arm64.Lanes, from, r)
	case at.tail:
		x.Line("VLD1R (%s), [V%d.S4]", from, r)
	default:
		x.LoadVectors(from, at.turn, r)
	}
	if bytes {
		x.Line("VUXTL V%d.B8, V%[1]d.H8", r)
		x.Line("VUXTL V%d.H4, V%[1]d.S4", r)
	}
	return r
}

// fma overwrites the addend, or a copy if something else will read it.
func (x *neon) fma(n *vector.Node) int {
	a, b, sum := x.fetch(n.Args[0]), x.fetch(n.Args[1]), x.consume(n.Args[2])[0]
	if addend := sum; x.vectors[addend] > 0 {
		sum = x.vectors.scratch()
		x.Move(sum, addend)
	}
	x.Do(arm64.FMLA, sum, a, b)
	x.vectors[sum] = x.reads[n]
	x.vectors.read(a)
	x.vectors.read(b)
	return sum
}

// extreme compares and selects, since FMIN and FMAX have other rules for ties and NaNs.
func (x *neon) extreme(n *vector.Node) int {
	a, b := x.fetch(n.Args[0]), x.fetch(n.Args[1])
	dst := x.vectors.take(x.reads[n])
	if n.Op == vector.OpMax {
		x.Do(arm64.FCMGT, dst, a, b)
	} else {
		x.Do(arm64.FCMGT, dst, b, a)
	}
	x.Do(arm64.BSL, dst, a, b)
	x.vectors.read(a)
	x.vectors.read(b)
	return dst
}

// choose overwrites one of its arguments, so it picks one that nothing else will read.
func (x *neon) choose(n *vector.Node) int {
	args := x.consume(n.Args...)
	mask, yes, no := args[0], args[1], args[2]
	dst := mask
	switch {
	case x.vectors[mask] == 0:
		x.Do(arm64.BSL, dst, yes, no)
	case x.vectors[no] == 0:
		dst = no
		x.Do(arm64.BIT, dst, yes, mask)
	case x.vectors[yes] == 0:
		dst = yes
		x.Do(arm64.BIF, dst, no, mask)
	default:
		dst = x.vectors.scratch()
		x.Move(dst, mask)
		x.Do(arm64.BSL, dst, yes, no)
	}
	x.vectors[dst] = x.reads[n]
	return dst
}

func (x *neon) broadcast(uniform *vector.Node, r int) {
	switch {
	case uniform.Op != vector.OpParam:
		x.loadConstant(uniform.Bits, r)
	case uniform.Param.Kind == vector.KindPerRow:
		x.Line("VLD1R (%s), [V%d.S4]", x.pointers[uniform.Param], r)
	default:
		x.Line("FMOVS %s, F%d", address(x.param(uniform.Param)), r)
		x.Line("VDUP V%d.S[0], V%[1]d.S4", r)
	}
}
