package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// tile is the state of a multiplying kernel: its place in each view, and the rows left.
type tile struct {
	isa
	args
	a, start, add, dst, rows reg.Register
}

// eachWidth writes a kernel with one branch for each width up to the widest.
func (s isa) eachWidth(name string, widest int, body func(t tile, vectors int)) {
	in := begin(name+s.name, "tile")
	t := tile{isa: s, args: in, a: in.load("a"), rows: in.load("rows")}
	if name == "transposed" {
		asm.LEAQ(operand.Mem{Base: t.a}.Idx(t.load("row"), floatSize), t.a)
	} else {
		t.skipRows("a", t.a)
	}
	t.start, t.add, t.dst = t.corner("start"), t.corner("add"), t.corner("dst")
	in.branchOnWidth(widest, func(vectors int) { body(t, vectors) })
}

// branchOnWidth ends a kernel with those branches.
func (a args) branchOnWidth(widest int, body func(vectors int)) {
	for vectors := widest; vectors > 0; vectors-- {
		asm.CMPQ(a.field("vectors"), operand.U8(vectors))
		unless(asm.JNE, func() {
			body(vectors)
			end()
		})
	}
	end()
}

// eachHeight takes as many rows at a time as the registers hold, and fewer at the end.
func (s isa) eachHeight(count operand.Op, vectors int, body func(rows int)) {
	const mostRows = 8 // enough chains to hide a multiply-add's latency
	tallest := min(mostRows, (s.registers-vectors-1)/vectors)
	for rows := tallest; rows > 0; rows-- {
		if rows == tallest || rows&(rows-1) == 0 {
			repeat(count, rows, func() { body(rows) })
		}
	}
}

// multiplyRow adds one number times a row of b to the sums.
func (s isa) multiplyRow(sums []reg.VecVirtual, number operand.Mem, row []reg.VecVirtual) {
	factor := s.vector()
	asm.VBROADCASTSS(number, factor)
	for i := range row {
		asm.VFMADD231PS(row[i], factor, sums[i])
	}
}

// multiplySetBits adds a[k] times row k of b to the sums, for each bit k of a mask
// that is not empty. findRow turns k into that row's address.
func (s isa) multiplySetBits(sums []reg.VecVirtual, mask, a reg.Register, findRow func(k reg.Register)) {
	next, k, factor, below := newLabel(), asm.GP64(), s.vector(), asm.GP64()
	place(next)
	asm.TZCNTQ(mask, k) // runs as BSF, with the same result, without BMI1
	asm.VBROADCASTSS(operand.Mem{Base: a}.Idx(k, floatSize), factor)
	findRow(k)
	for i, sum := range sums {
		asm.VFMADD231PS(s.at(k, i), factor, sum)
	}
	asm.LEAQ(operand.Mem{Base: mask, Disp: -1}, below)
	asm.ANDQ(below, mask)
	asm.JNZ(next)
}

func (t tile) skipRows(view string, pointer reg.Register) {
	bytes := t.stride(view)
	asm.IMULQ(t.field("row"), bytes)
	asm.ADDQ(bytes, pointer)
}

// column returns where the tile's columns begin in a view's first row.
func (t tile) column(view string) reg.Register {
	pointer := t.load(view)
	asm.LEAQ(operand.Mem{Base: pointer}.Idx(t.load("col"), floatSize), pointer)
	return pointer
}

func (t tile) corner(view string) reg.Register {
	pointer := t.column(view)
	t.skipRows(view, pointer)
	return pointer
}

// eachRow visits the sums beside their place in a view, and moves on past those rows.
func (t tile) eachRow(view string, row reg.Register, sums [][]reg.VecVirtual, visit func(sum reg.VecVirtual, at operand.Mem)) {
	stride := t.stride(view)
	for _, vectors := range sums {
		for i, sum := range vectors {
			visit(sum, t.at(row, i))
		}
		asm.ADDQ(stride, row)
	}
}

func (t tile) startChains(rows, vectors int) [][]reg.VecVirtual {
	sums := t.grid(rows, vectors)
	t.eachRow("start", t.start, sums, func(sum reg.VecVirtual, at operand.Mem) { asm.VMOVUPS(at, sum) })
	return sums
}

func (t tile) finishChains(sums [][]reg.VecVirtual) {
	zero := t.zero()
	withZero := func(instruction func(...operand.Op)) {
		for _, vectors := range sums {
			for _, sum := range vectors {
				instruction(sum, zero, sum) // in this order, VMAXPS keeps a NaN
			}
		}
	}
	withZero(asm.VADDPS)
	asm.CMPQ(t.field("add"), operand.U8(0))
	unless(asm.JE, func() {
		t.eachRow("add", t.add, sums, func(sum reg.VecVirtual, at operand.Mem) { asm.VADDPS(at, sum, sum) })
	})
	asm.CMPB(t.field("relu"), operand.U8(0))
	unless(asm.JE, func() { withZero(asm.VMAXPS) })
	t.eachRow("dst", t.dst, sums, func(sum reg.VecVirtual, at operand.Mem) { asm.VMOVUPS(sum, at) })
}

func (s isa) dense(name string, left leftReader) {
	s.eachWidth(name, s.denseVectors, func(t tile, vectors int) {
		s.eachHeight(t.rows, vectors, func(rows int) { t.denseRows(rows, vectors, left) })
	})
}

// leftReader moves t.a past so many rows of the left factor. It returns where each
// has its number for the present k, and a function that goes on to the next k.
type leftReader func(t tile, rows int) (factorOf func(row int) operand.Mem, advance func())

func (t tile) byColumns(rows int) (func(int) operand.Mem, func()) {
	column, aStride := clone(t.a), t.stride("a")
	asm.ADDQ(operand.U8(rows*floatSize), t.a)
	return func(r int) operand.Mem { return operand.Mem{Base: column, Disp: r * floatSize} },
		func() { asm.ADDQ(aStride, column) }
}

func (t tile) byRows(rows int) (func(int) operand.Mem, func()) {
	// One pointer reaches three rows of a, by scaling the stride.
	aStride := t.stride("a")
	var a []reg.Register
	for r := range rows {
		if r%3 == 0 {
			a = append(a, clone(t.a))
		}
		asm.ADDQ(aStride, t.a)
	}
	factorOf := func(r int) operand.Mem {
		if r%3 == 0 {
			return operand.Mem{Base: a[r/3]}
		}
		return operand.Mem{Base: a[r/3]}.Idx(aStride, uint8(r%3))
	}
	return factorOf, func() {
		for _, pointer := range a {
			asm.ADDQ(operand.U8(floatSize), pointer)
		}
	}
}

func (t tile) denseRows(rows, vectors int, left leftReader) {
	sums := t.startChains(rows, vectors)
	// The result's lines arrive while its chains run.
	t.eachRow("dst", clone(t.dst), sums, func(_ reg.VecVirtual, at operand.Mem) {
		if at.Disp%cacheLine == 0 {
			asm.PREFETCHT0(at)
		}
	})
	factorOf, advance := left(t, rows)
	b, bStride := t.column("b"), t.stride("b")
	repeat(t.load("depth"), 1, func() {
		row := t.vectors(vectors)
		for i := range row {
			asm.VMOVUPS(t.at(b, i), row[i])
		}
		for r := range rows {
			t.multiplyRow(sums[r], factorOf(r), row)
		}
		advance()
		asm.ADDQ(bStride, b)
	})
	t.finishChains(sums)
}

// sparse takes one row at a time, and visits only the set bits of its mask.
func (s isa) sparse() {
	s.eachWidth("sparse", s.stripVectors, func(t tile, vectors int) {
		masks, aStride, b, bStride := t.load("masks"), t.stride("a"), t.column("b"), t.stride("b")
		asm.LEAQ(operand.Mem{Base: masks}.Idx(t.load("row"), 8), masks)
		repeat(t.rows, 1, func() {
			sums := t.startChains(1, vectors)
			mask := clone(operand.Mem{Base: masks})
			asm.TESTQ(mask, mask)
			unless(asm.JZ, func() {
				s.multiplySetBits(sums[0], mask, t.a, func(k reg.Register) {
					asm.IMULQ(bStride, k)
					asm.ADDQ(b, k)
				})
			})
			t.finishChains(sums)
			asm.ADDQ(aStride, t.a)
			asm.ADDQ(operand.U8(8), masks)
		})
	})
}

// peak runs depth rounds of twelve multiply-adds that touch no memory.
func (s isa) peak() {
	in := begin("peak"+s.name, "tile")
	zero, sums := s.zero(), s.vectors(12)
	for _, sum := range sums {
		asm.VMOVAPS(zero, sum)
	}
	repeat(in.load("depth"), 1, func() {
		for _, sum := range sums {
			asm.VFMADD231PS(zero, zero, sum)
		}
	})
	end()
}
