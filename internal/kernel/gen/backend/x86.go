package backend

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"

	"github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// This file lays out the loops that AVX2 and AVX-512 share. x86ops.go fills in
// the operations, x86reduce.go the reductions, and x86masks.go all that the two do differently.

var amd64 = architecture{name: "amd64", levels: []string{"AVX512", "AVX2"}, assemble: assembleX86}

func assembleX86(kernels []*vector.Kernel) ([]byte, error) {
	c := build.NewContext()
	constants := &constantTable{c: c, base: c.StaticGlobal("constants"), offsets: map[uint32]int{}}
	c.DataAttributes(attr.RODATA | attr.NOPTR)
	for lane := range uint32(8) { // AVX2 loads these as one vector
		constants.address(lane)
	}
	for _, k := range kernels {
		wide := &x86{Context: c, k: k, constants: constants, size: reg.S512, vectors: make(pool, 32)}
		wide.masks = &avx512{x86: wide, conditions: make(pool, 6)}
		wide.function("AVX512")

		narrow := &x86{Context: c, k: k, constants: constants, size: reg.S256, vectors: make(pool, 16)}
		narrow.masks = &avx2{x86: narrow, tail: narrow.vectors.take(forever)}
		narrow.function("AVX2")
	}
	file, err := c.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	return printer.NewGoAsm(printer.Config{Argv: []string{generatedBy}}).Print(file)
}

// constantTable is the read-only data that all kernels share.
type constantTable struct {
	c       *build.Context
	base    operand.Mem
	offsets map[uint32]int
}

func (t *constantTable) address(bits uint32) operand.Mem {
	if _, ok := t.offsets[bits]; !ok {
		t.offsets[bits] = 4 * len(t.offsets)
		t.c.AddDatum(t.offsets[bits], operand.U32(bits))
	}
	return t.base.Offset(t.offsets[bits])
}

// x86 writes one kernel at one level.
type x86 struct {
	*build.Context
	allocator
	k         *vector.Kernel
	constants *constantTable
	masks     masking
	size      reg.Spec // of a whole vector

	pointers     map[*vector.Param]reg.Register
	index, row   reg.GPVirtual
	left         reg.GPVirtual // elements still to do in this row
	accumulators map[*vector.Reduction][]int
}

func (x *x86) function(level string) {
	x.Function(routine(x.k, level))
	x.Attributes(attr.NOSPLIT)
	x.SignatureExpr("func" + signature(x.k))
	x.loadPointers()
	x.reserveAccumulators()
	perRow := x.plan(x.k, x.broadcast)

	x.index, x.row, x.left = x.GP64(), x.GP64(), x.GP64()
	x.XORQ(x.index, x.index)
	length := x.Param(x.k.First(vector.KindSlice).Name).Len()
	if width := x.k.First(vector.KindWidth); width != nil {
		x.eachRow(length, x.Param(width.Name), perRow)
	} else {
		x.Load(length, x.left)
		x.sweep()
	}
	x.VZEROUPPER()
	x.RET()
}

func (x *x86) loadPointers() {
	x.pointers = map[*vector.Param]reg.Register{}
	for _, p := range x.k.Params {
		if p.Kind != vector.KindScalar && p.Kind != vector.KindWidth {
			x.pointers[p] = x.Load(x.Param(p.Name).Base(), x.GP64())
		}
	}
}

func (x *x86) eachRow(length, width gotypes.Component, perRow []*vector.Node) {
	x.XORQ(x.row, x.row)
	x.JMP(operand.LabelRef("next"))
	x.Label("row")
	for _, n := range perRow {
		x.broadcast(n, x.held[n])
	}
	x.Load(width, x.left)
	x.sweep()
	x.ADDQ(x.left, x.index) // the tail overshoots by -left
	x.rewindColumns(width)
	x.INCQ(x.row)
	x.Label("next")
	x.CMPQ(x.index, slot(length))
	x.JL(operand.LabelRef("row"))
}

// rewindColumns moves each PerColumn back by a row, since x.index runs on.
func (x *x86) rewindColumns(width gotypes.Component) {
	if x.k.First(vector.KindPerColumn) == nil {
		return
	}
	x.MOVQ(slot(width), x.left)
	x.SHLQ(operand.U8(2), x.left)
	for _, p := range x.k.Params {
		if p.Kind == vector.KindPerColumn {
			x.SUBQ(x.left, x.pointers[p])
		}
	}
}

// sweep does x.left elements from x.index: unrolled while they last, and then masked.
func (x *x86) sweep() {
	unroll := x.unroll()
	stride := operand.U8(unroll * x.lanes())

	x.startReductions()
	x.CMPQ(x.left, stride)
	x.JL(operand.LabelRef("rest"))
	x.Label("whole")
	for i := range unroll {
		x.oneVector(place{offset: i * x.lanes(), turn: i})
	}
	x.ADDQ(stride, x.index)
	x.SUBQ(stride, x.left)
	x.CMPQ(x.left, stride)
	x.JGE(operand.LabelRef("whole"))

	x.Label("rest")
	x.TESTQ(x.left, x.left)
	x.JZ(operand.LabelRef("done"))
	x.Label("tail")
	turns := 1
	if len(x.k.Reductions) > 0 {
		turns = vector.Lanes / x.lanes()
	}
	for i := range turns {
		if i > 0 {
			x.JLE(operand.LabelRef("done"))
		}
		x.masks.maskTail()
		x.oneVector(place{turn: i, tail: true})
		x.ADDQ(operand.U8(x.lanes()), x.index)
		x.SUBQ(operand.U8(x.lanes()), x.left)
	}
	x.JG(operand.LabelRef("tail"))
	x.Label("done")
	x.finishReductions()
}

// place says which vector of a loop's pass is being written.
type place struct {
	offset int  // in elements, from x.index
	turn   int  // among the vectors of the pass, which picks its accumulators
	tail   bool // only some lanes have an element of their own
}

func (x *x86) element(p *vector.Param, at place) operand.Mem {
	size := 4
	if p.Kind == vector.KindBytes {
		size = 1
	}
	return operand.Mem{Base: x.pointers[p], Index: x.index, Scale: uint8(size), Disp: at.offset * size}
}

func (x *x86) rowElement(p *vector.Param) operand.Mem {
	return operand.Mem{Base: x.pointers[p], Index: x.row, Scale: 4}
}

func (x *x86) lanes() int { return int(x.size.Size()) / 4 }

// whole returns register r at the level's full width.
func (x *x86) whole(r int) reg.Register { return sized(r, x.size) }

func sized(r int, size reg.Spec) reg.Register { return reg.Vector.Lookup(reg.Index(r), size) }

// slot returns the place of an argument or a result on the stack.
func slot(c gotypes.Component) operand.Mem {
	basic, err := c.Resolve()
	if err != nil {
		panic(fmt.Sprint("backend: ", err))
	}
	return basic.Addr
}
