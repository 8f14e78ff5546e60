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
	t.skipRows("a", t.a)
	t.start, t.add, t.dst = t.corner("start"), t.corner("add"), t.corner("dst")
	for vectors := widest; vectors > 0; vectors-- {
		asm.CMPQ(t.field("vectors"), operand.U8(vectors))
		unless(asm.JNE, func() {
			body(t, vectors)
			end()
		})
	}
	end()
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
	sums := make([][]reg.VecVirtual, rows)
	for r := range sums {
		sums[r] = t.vectors(vectors)
	}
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

// dense takes as many rows at a time as the registers hold, and fewer at the end.
func (s isa) dense() {
	s.eachWidth("dense", s.denseVectors, func(t tile, vectors int) {
		const mostRows = 8 // enough chains to hide a multiply-add's latency
		tallest := min(mostRows, (s.registers-vectors-1)/vectors)
		for rows := tallest; rows > 0; rows-- {
			if rows == tallest || rows&(rows-1) == 0 {
				repeat(t.rows, rows, func() { t.denseRows(rows, vectors) })
			}
		}
	})
}

func (t tile) denseRows(rows, vectors int) {
	sums := t.startChains(rows, vectors)

	// One pointer reaches three rows of a, by scaling the stride.
	aStride := t.stride("a")
	var a []reg.Register
	for r := range rows {
		if r%3 == 0 {
			a = append(a, clone(t.a))
		}
		asm.ADDQ(aStride, t.a)
	}
	b, bStride := t.column("b"), t.stride("b")
	repeat(t.load("depth"), 1, func() {
		row := t.vectors(vectors)
		for i := range row {
			asm.VMOVUPS(t.at(b, i), row[i])
		}
		for r := range rows {
			factor, at := t.vector(), operand.Mem{Base: a[r/3]}
			if r%3 > 0 {
				at = at.Idx(aStride, uint8(r%3))
			}
			asm.VBROADCASTSS(at, factor)
			for i := range row {
				asm.VFMADD231PS(row[i], factor, sums[r][i])
			}
		}
		for _, pointer := range a {
			asm.ADDQ(operand.U8(floatSize), pointer)
		}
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
				next, k, factor, below := newLabel(), asm.GP64(), t.vector(), asm.GP64()
				place(next)
				asm.TZCNTQ(mask, k) // runs as BSF, with the same result, without BMI1
				asm.VBROADCASTSS(operand.Mem{Base: t.a}.Idx(k, floatSize), factor)
				asm.IMULQ(bStride, k)
				asm.ADDQ(b, k)
				for i, sum := range sums[0] {
					asm.VFMADD231PS(t.at(k, i), factor, sum)
				}
				asm.LEAQ(operand.Mem{Base: mask, Disp: -1}, below)
				asm.ANDQ(below, mask)
				asm.JNZ(next)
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
