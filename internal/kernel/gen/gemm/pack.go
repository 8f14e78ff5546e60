package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const cacheLine = 64

func (s isa) copy() {
	in := begin("copy"+s.name, "block")
	src, dst, srcStride, dstStride := in.load("src"), in.load("dst"), in.stride("src"), in.stride("dst")
	repeat(in.load("rows"), 1, func() {
		s.copyVectors(clone(dst), clone(src), in.load("cols"), 4, 1)
		asm.ADDQ(srcStride, src)
		asm.ADDQ(dstStride, dst)
	})
	end()
}

// copyVectors copies in groups of each size in turn, and moves on. It leaves the rest in cols.
func (s isa) copyVectors(to, from, cols reg.Register, groups ...int) {
	for _, n := range groups {
		repeat(cols, n*s.lanes, func() {
			for i, v := range s.vectors(n) {
				asm.VMOVUPS(s.at(from, i), v)
				asm.VMOVUPS(v, s.at(to, i))
			}
			asm.LEAQ(s.at(from, n), from)
			asm.LEAQ(s.at(to, n), to)
		})
	}
}

// transpose goes along the rows of src, one square at a time.
func (s isa) transpose() {
	in := begin("transpose"+s.name, "block")
	src, dst, srcStride, dstStride := in.load("src"), in.load("dst"), in.stride("src"), in.stride("dst")
	repeat(in.load("rows"), s.lanes, func() {
		corner, to := clone(src), clone(dst)
		repeat(in.load("cols"), s.lanes, func() {
			from, square := clone(corner), s.vectors(s.lanes)
			for _, v := range square {
				asm.VMOVUPS(s.at(from, 0), v)
				asm.ADDQ(srcStride, from)
			}
			for _, v := range s.transposed(square) {
				asm.VMOVUPS(v, s.at(to, 0))
				asm.ADDQ(dstStride, to)
			}
			asm.LEAQ(s.at(corner, 1), corner)
		})
		band := asm.GP64()
		asm.IMUL3Q(operand.U8(s.lanes), srcStride, band)
		asm.ADDQ(band, src)
		asm.LEAQ(s.at(dst, 1), dst)
	})
	end()
}

// transposed swaps ever larger pieces between pairs of rows.
func (s isa) transposed(rows []reg.VecVirtual) []reg.VecVirtual {
	type shuffle func(...operand.Op)
	mix := func(distance int, low, high shuffle) {
		for i := range rows {
			if i&distance == 0 {
				x, y := rows[i], rows[i+distance]
				rows[i], rows[i+distance] = s.vector(), s.vector()
				low(y, x, rows[i])
				high(y, x, rows[i+distance])
			}
		}
	}
	halves := func(selector uint8) shuffle {
		return func(ops ...operand.Op) {
			if s.lanes == 8 {
				asm.VPERM2F128(operand.U8(selector), ops[0], ops[1], ops[2])
			} else {
				asm.VSHUFF32X4(operand.U8(selector), ops[0], ops[1], ops[2])
			}
		}
	}
	mix(1, asm.VUNPCKLPS, asm.VUNPCKHPS)
	mix(2, asm.VUNPCKLPD, asm.VUNPCKHPD)
	for i := 0; i < len(rows); i += 4 { // those two leave each four columns in the order 0, 2, 1, 3
		rows[i+1], rows[i+2] = rows[i+2], rows[i+1]
	}
	if s.lanes == 8 {
		mix(4, halves(0x20), halves(0x31))
	} else {
		mix(4, halves(0x88), halves(0xdd))
		mix(8, halves(0x88), halves(0xdd))
	}
	return rows
}

// mark builds each row's mask from its last vector down.
func (s isa) mark() {
	const notEqual = 4 // true of a NaN too
	in := begin("mark"+s.name, "block")
	src, stride, masks, zero, total := in.load("src"), in.stride("src"), in.load("masks"), s.zero(), asm.GP64()
	asm.XORQ(total, total)
	repeat(in.load("rows"), 1, func() {
		mask, col := asm.GP64(), in.load("cols")
		asm.XORQ(mask, mask)
		repeat(col, s.lanes, func() {
			values, bits := operand.Mem{Base: src}.Idx(col, floatSize), asm.GP64()
			if s.lanes == 8 {
				differ := s.vector()
				asm.VCMPPS(operand.U8(notEqual), values, zero, differ)
				asm.VMOVMSKPS(differ, bits.As32())
			} else {
				differ := asm.K()
				asm.VCMPPS(operand.U8(notEqual), values, zero, differ)
				asm.KMOVW(differ, bits.As32())
			}
			asm.SHLQ(operand.U8(s.lanes), mask)
			asm.ORQ(bits, mask)
		})
		asm.MOVQ(mask, operand.Mem{Base: masks})
		asm.POPCNTQ(mask, mask)
		asm.ADDQ(mask, total)
		asm.ADDQ(operand.U8(8), masks)
		asm.ADDQ(stride, src)
	})
	asm.MOVQ(total, in.field("nonzeros"))
	end()
}

// prefetch asks for src to be brought into the second-level cache.
func prefetch() {
	in := begin("prefetchAMD64", "block")
	src, stride := in.load("src"), in.stride("src")
	repeat(in.load("rows"), 1, func() {
		col := in.load("cols")
		line := clone(src)
		repeat(col, cacheLine/floatSize, func() {
			asm.PREFETCHT1(operand.Mem{Base: line})
			asm.ADDQ(operand.U8(cacheLine), line)
		})
		asm.ADDQ(stride, src)
	})
	asm.RET()
}
