package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const offsetSize = 4

// indexed is the state of a kernel that finds its rows through tables.
// Registers are scarce here, so the kernel keeps its place in its argument: as a
// count, since a pointer past a table's end would mislead the garbage collector.
type indexed struct {
	isa
	args
}

// lookUp returns the address that entry i of a table gives, from a base field.
func (x indexed) lookUp(base string, table reg.Register, i int) reg.Register {
	address := asm.GP64()
	asm.MOVLQSX(operand.Mem{Base: table, Disp: i * offsetSize}, address)
	asm.SHLQ(operand.U8(2), address)
	asm.ADDQ(x.field(base), address)
	return address
}

// rest returns the part of a table from the present row on.
func (x indexed) rest(table string) reg.Register {
	entries := x.load(table)
	asm.LEAQ(operand.Mem{Base: entries}.Idx(x.load("row"), offsetSize), entries)
	return entries
}

// eachSum visits the sums beside their place in c.
func (x indexed) eachSum(sums [][]reg.VecVirtual, visit func(sum reg.VecVirtual, at operand.Mem)) {
	table := x.rest("cRows")
	for r, vectors := range sums {
		row := x.lookUp("c", table, r)
		for i, sum := range vectors {
			visit(sum, x.at(row, i))
		}
	}
}

func (x indexed) loadSums(sums [][]reg.VecVirtual) {
	x.eachSum(sums, func(sum reg.VecVirtual, at operand.Mem) { asm.VMOVUPS(at, sum) })
}

func (x indexed) storeSums(sums [][]reg.VecVirtual) {
	zero := x.zero()
	x.eachSum(sums, func(sum reg.VecVirtual, at operand.Mem) {
		asm.VADDPS(sum, zero, sum)
		asm.VMOVUPS(sum, at)
	})
}

func (s isa) indexedDense() {
	x := indexed{s, begin("indexedDense"+s.name, "indexed")}
	x.branchOnWidth(s.denseVectors, func(vectors int) {
		s.eachHeight(x.field("rows"), vectors, func(rows int) { x.denseRows(rows, vectors) })
	})
}

func (x indexed) denseRows(rows, vectors int) {
	sums := x.grid(rows, vectors)
	started := newLabel()
	asm.CMPQ(x.field("start"), operand.U8(0))
	unless(asm.JE, func() {
		start := x.load("start")
		for _, row := range sums {
			for i, sum := range row {
				asm.VMOVUPS(x.at(start, i), sum)
			}
		}
		asm.JMP(started)
	})
	x.loadSums(sums)
	place(started)

	a, table := make([]reg.Register, rows), x.rest("aRows")
	for r := range a {
		a[r] = x.lookUp("a", table, r)
	}
	// k rises from -depth to 0, and indexes both tables from their ends.
	k, aCols, bRows, b := x.load("depth"), x.load("aCols"), x.load("bRows"), x.load("b")
	asm.LEAQ(operand.Mem{Base: aCols}.Idx(k, offsetSize), aCols)
	asm.LEAQ(operand.Mem{Base: bRows}.Idx(k, offsetSize), bRows)
	asm.NEGQ(k)
	next, offset, row := newLabel(), asm.GP64(), x.vectors(vectors)
	place(next)
	asm.MOVLQSX(operand.Mem{Base: bRows}.Idx(k, offsetSize), offset)
	for i := range row {
		asm.VMOVUPS(x.at(b, i).Idx(offset, floatSize), row[i])
	}
	asm.MOVLQSX(operand.Mem{Base: aCols}.Idx(k, offsetSize), offset)
	for r := range rows {
		x.multiplyRow(sums[r], operand.Mem{Base: a[r]}.Idx(offset, floatSize), row)
	}
	asm.INCQ(k)
	asm.JNZ(next)

	x.storeSums(sums)
	asm.ADDQ(operand.U8(rows), x.field("row"))
}

func (s isa) indexedSparse() {
	x := indexed{s, begin("indexedSparse"+s.name, "indexed")}
	x.branchOnWidth(s.scatterVectors, func(vectors int) {
		masks, a, aStride, b, bRows := x.load("masks"), x.load("span"), x.stride("span"), x.load("b"), x.load("bRows")
		repeat(x.load("rows"), 1, func() {
			mask := clone(operand.Mem{Base: masks})
			asm.TESTQ(mask, mask)
			unless(asm.JZ, func() {
				sums := x.grid(1, vectors)
				x.loadSums(sums)
				s.multiplySetBits(sums[0], mask, a, func(k reg.Register) {
					asm.MOVLQSX(operand.Mem{Base: bRows}.Idx(k, offsetSize), k)
					asm.LEAQ(operand.Mem{Base: b}.Idx(k, floatSize), k)
				})
				x.storeSums(sums)
			})
			asm.ADDQ(aStride, a)
			asm.ADDQ(operand.U8(8), masks)
			asm.INCQ(x.field("row"))
		})
	})
}

// indexedCopy copies whole vectors and then single numbers, so it touches nothing past a row.
func (s isa) indexedCopy() {
	x := indexed{s, begin("indexedCopy"+s.name, "indexed")}
	aRows, cRows := x.load("aRows"), x.load("cRows")
	repeat(x.load("rows"), 1, func() {
		from, to, cols := x.lookUp("a", aRows, 0), x.lookUp("c", cRows, 0), x.load("depth")
		s.copyVectors(to, from, cols, 2, 1)
		repeat(cols, 1, func() {
			number := asm.GP32()
			asm.MOVL(operand.Mem{Base: from}.Idx(cols, floatSize), number)
			asm.MOVL(number, operand.Mem{Base: to}.Idx(cols, floatSize))
		})
		asm.ADDQ(operand.U8(offsetSize), aRows)
		asm.ADDQ(operand.U8(offsetSize), cRows)
	})
	end()
}
