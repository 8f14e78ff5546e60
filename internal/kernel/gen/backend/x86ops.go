package backend

import (
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"

	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// x86Instructions are the operations that are one plain instruction at both levels.
var x86Instructions = map[vector.Op]func(*build.Context, ...operand.Op){
	vector.OpAdd:        (*build.Context).VADDPS,
	vector.OpSub:        (*build.Context).VSUBPS,
	vector.OpMul:        (*build.Context).VMULPS,
	vector.OpDiv:        (*build.Context).VDIVPS,
	vector.OpSqrt:       (*build.Context).VSQRTPS,
	vector.OpMin:        (*build.Context).VMINPS,
	vector.OpMax:        (*build.Context).VMAXPS,
	vector.OpFloat:      (*build.Context).VCVTDQ2PS,
	vector.OpAddInt:     (*build.Context).VPADDD,
	vector.OpSubInt:     (*build.Context).VPSUBD,
	vector.OpMulInt:     (*build.Context).VPMULLD,
	vector.OpAnd:        (*build.Context).VANDPS,
	vector.OpXor:        (*build.Context).VXORPS,
	vector.OpShiftLeft:  (*build.Context).VPSLLD,
	vector.OpShiftRight: (*build.Context).VPSRAD,
}

// x86Predicates are VCMPPS's ordered, quiet comparisons.
var x86Predicates = map[vector.Op]operand.U8{vector.OpEqual: 0x00, vector.OpLess: 0x11, vector.OpLessEqual: 0x12}

// oneVector does all of the kernel's work for one vector of elements.
func (x *x86) oneVector(at place) {
	for _, n := range x.steps {
		x.held[n] = x.step(n, at)
	}
	for _, s := range x.k.Stores {
		value := x.whole(x.consume(s.Value)[0])
		if at.tail {
			x.masks.storeTail(value, x.element(s.To, at))
		} else {
			x.VMOVUPS(value, x.element(s.To, at))
		}
	}
	for _, r := range x.k.Reductions {
		x.accumulate(r, at)
	}
}

// step computes n, and returns its register.
func (x *x86) step(n *vector.Node, at place) int {
	reads := x.reads[n]
	if predicate, ok := x86Predicates[n.Op]; ok {
		args := x.consume(n.Args...)
		return x.masks.compare(predicate, x.whole(args[0]), x.whole(args[1]), reads)
	}
	switch n.Op {
	case vector.OpParam:
		return x.load(n.Param, at, reads)
	case vector.OpBits, vector.OpFromBits:
		return x.rename(n)
	case vector.OpFMA:
		return x.fma(x.consume(n.Args...), reads)
	case vector.OpSelect:
		args := x.consume(n.Args[1:]...)
		return x.masks.blend(x.held[n.Args[0]], x.whole(args[0]), x.whole(args[1]), reads)
	}

	var ops []operand.Op
	if n.Op == vector.OpShiftLeft || n.Op == vector.OpShiftRight {
		ops = append(ops, operand.U8(n.Bits))
	}
	args := x.consume(n.Args...)
	for _, arg := range slices.Backward(args) { // Go's assembler lists sources backwards
		ops = append(ops, x.whole(arg))
	}
	dst := x.vectors.take(reads)
	x86Instructions[n.Op](x.Context, append(ops, x.whole(dst))...)
	return dst
}

func (x *x86) load(p *vector.Param, at place, reads int) int {
	r := x.vectors.take(reads)
	switch from, bytes := x.element(p, at), p.Kind == vector.KindBytes; {
	case bytes && at.tail:
		x.masks.loadByteTail(from, r)
	case bytes:
		x.VPMOVZXBD(from, x.whole(r))
	case at.tail:
		x.masks.loadTail(from, x.whole(r))
	default:
		x.VMOVUPS(from, x.whole(r))
	}
	return r
}

// fma overwrites one of its arguments, so it picks one that nothing else will read.
func (x *x86) fma(args []int, reads int) int {
	a, b, c := args[0], args[1], args[2]
	if x.vectors[b] == 0 {
		a, b = b, a
	}
	if x.vectors[a] == 0 {
		x.VFMADD213PS(x.whole(c), x.whole(b), x.whole(a))
		x.vectors[a] = reads
		return a
	}
	dst := c
	if x.vectors[c] > 0 {
		dst = x.vectors.scratch()
		x.VMOVAPS(x.whole(c), x.whole(dst))
	}
	x.VFMADD231PS(x.whole(a), x.whole(b), x.whole(dst))
	x.vectors[dst] = reads
	return dst
}

func (x *x86) broadcast(uniform *vector.Node, r int) {
	var from operand.Mem
	switch {
	case uniform.Op != vector.OpParam:
		from = x.constants.address(uniform.Bits)
	case uniform.Param.Kind == vector.KindPerRow:
		from = x.rowElement(uniform.Param)
	default:
		from = slot(x.Param(uniform.Param.Name))
	}
	x.VBROADCASTSS(from, x.whole(r))
}
