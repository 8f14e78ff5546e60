package backend

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// masking is how a level holds conditions, and keeps to the elements that a
// tail has. Registers passed as ints are numbers in a pool.
type masking interface {
	// compare returns a new condition, which will be read so many times.
	compare(predicate operand.U8, a, b reg.Register, reads int) int
	// blend reads a condition and returns a new vector.
	blend(condition int, yes, no reg.Register, reads int) int

	// maskTail picks the first x86.left lanes for the calls below.
	maskTail()
	loadTail(from operand.Mem, to reg.Register)
	loadByteTail(from operand.Mem, to int)
	storeTail(from reg.Register, to operand.Mem)
	mergeTail(from, to reg.Register)
}

// avx512 keeps the tail in K1, and conditions in K2 and up.
type avx512 struct {
	*x86
	conditions pool
}

func opmask(condition int) reg.Register { return reg.Opmask.Lookup(reg.Index(2+condition), reg.S64) }

func (x *avx512) compare(predicate operand.U8, a, b reg.Register, reads int) int {
	condition := x.conditions.take(reads)
	x.VCMPPS(predicate, b, a, opmask(condition))
	return condition
}

func (x *avx512) blend(condition int, yes, no reg.Register, reads int) int {
	x.conditions.read(condition)
	dst := x.vectors.take(reads)
	x.VBLENDMPS(yes, no, opmask(condition), x.whole(dst))
	return dst
}

func (x *avx512) maskTail() {
	bits := x.GP32()
	x.MOVL(operand.U32(0xffff), bits)
	x.BZHIL(x.left.As32(), bits, bits) // reads only the low byte, and a tail is shorter than 256
	x.KMOVW(bits, reg.K1)
}

func (x *avx512) loadTail(from operand.Mem, to reg.Register)  { x.VMOVUPS_Z(from, reg.K1, to) }
func (x *avx512) loadByteTail(from operand.Mem, to int)       { x.VPMOVZXBD_Z(from, reg.K1, x.whole(to)) }
func (x *avx512) storeTail(from reg.Register, to operand.Mem) { x.VMOVUPS(from, reg.K1, to) }
func (x *avx512) mergeTail(from, to reg.Register)             { x.VMOVAPS(from, reg.K1, to) }

// avx2 keeps the tail and conditions in vector registers.
type avx2 struct {
	*x86
	tail   int
	labels int
}

func (x *avx2) compare(predicate operand.U8, a, b reg.Register, reads int) int {
	condition := x.vectors.take(reads)
	x.VCMPPS(predicate, b, a, x.whole(condition))
	return condition
}

func (x *avx2) blend(condition int, yes, no reg.Register, reads int) int {
	x.vectors.read(condition)
	dst := x.vectors.take(reads)
	x.VBLENDVPS(x.whole(condition), yes, no, x.whole(dst))
	return dst
}

func (x *avx2) maskTail() {
	x.VMOVQ(x.left, sized(x.tail, reg.S128))
	x.VPBROADCASTD(sized(x.tail, reg.S128), x.whole(x.tail))
	x.VPCMPGTD(x.constants.address(0), x.whole(x.tail), x.whole(x.tail)) // the table starts 0, 1, 2, ...
}

func (x *avx2) loadTail(from operand.Mem, to reg.Register)  { x.VMASKMOVPS(from, x.whole(x.tail), to) }
func (x *avx2) storeTail(from reg.Register, to operand.Mem) { x.VMASKMOVPS(from, x.whole(x.tail), to) }
func (x *avx2) mergeTail(from, to reg.Register)             { x.VBLENDVPS(x.whole(x.tail), from, to, to) }

// loadByteTail gathers the bytes one at a time, last first, since AVX2 cannot mask them.
func (x *avx2) loadByteTail(from operand.Mem, to int) {
	start, count, bytes := x.GP64(), x.GP64(), x.GP64()
	x.LEAQ(from, start)
	x.MOVQ(operand.U32(x.lanes()), count)
	x.CMPQ(x.left, count)
	x.CMOVQLT(x.left, count)
	x.XORQ(bytes, bytes)
	x.labels++
	label := fmt.Sprint("bytes", x.labels)
	x.Label(label)
	x.SHLQ(operand.U8(8), bytes)
	x.ORB(operand.Mem{Base: start, Index: count, Scale: 1, Disp: -1}, bytes.As8L())
	x.DECQ(count)
	x.JNZ(operand.LabelRef(label))
	x.VMOVQ(bytes, sized(to, reg.S128))
	x.VPMOVZXBD(sized(to, reg.S128), x.whole(to))
}
