package main

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/gen/arm64"
)

// The right factor passes through the first two vector registers. The left one follows, and the sums take the last.
const (
	passing     = 2
	firstFactor = passing
)

// sums are the registers of a tile's chains, row by row.
type sums [][]int

func newSums(rows, vectors int) sums {
	return slices.Collect(slices.Chunk(series(arm64.Vectors-rows*vectors, rows*vectors), vectors))
}

// eachHeight takes as many rows at a time as the registers hold, and fewer at the end. The widest tile is
// 6 rows of 4 vectors: 24 chains, where a core with four pipes and a latency of four cycles needs 16.
func eachHeight(count arm64.Register, vectors int, body func(s sums)) {
	heights := []int{8, 4, 2, 1}
	if heights[0]*(vectors+1) > arm64.Vectors-passing {
		heights[0] = 6
	}
	for _, rows := range heights {
		asm.Repeat(count, rows, func() { body(newSums(rows, vectors)) })
	}
}

// eachVector loads so many vectors of a row in turn, and visits each in its register.
func eachVector(row arm64.Register, vectors int, visit func(i, loaded int)) {
	for first := 0; first < vectors; first += passing {
		loaded := series(0, min(passing, vectors-first))
		asm.LoadVectors(row, first, loaded...)
		for i, v := range loaded {
			visit(first+i, v)
		}
	}
}

// factorOf says where each row of a tile has its number of the left factor.
type factorOf func(row int) (register, lane int)

// inLane is for a left factor with a register for each row.
func inLane(lane int) factorOf {
	return func(row int) (int, int) { return firstFactor + row, lane }
}

// multiply adds each row's factor times one row of b to the sums.
func (s sums) multiply(b arm64.Register, factor factorOf) {
	eachVector(b, len(s[0]), func(i, loaded int) {
		for r, row := range s {
			register, lane := factor(r)
			asm.Do(arm64.FMLALane(lane), row[i], loaded, register)
		}
	})
}

// multiplySetBits adds a[k] times row k of b to one row of sums, for each bit k of a mask
// that is not empty. findRow turns k into that row's address.
func (s sums) multiplySetBits(mask, a arm64.Register, findRow func(k arm64.Register)) {
	asm.While(fmt.Sprintf("CBNZ %s,", mask), func() {
		k, below := asm.Register(), asm.Register()
		asm.Line("RBIT %s, %s", mask, k)
		asm.Line("CLZ %s, %[1]s", k)
		asm.Line("SUB $1, %s, %s", mask, below)
		asm.Line("AND %s, %s", below, mask)
		asm.Line("FMOVS (%s)(%s<<2), F%d", a, k, firstFactor)
		findRow(k)
		s.multiply(k, inLane(0))
	})
}

// withZero applies op to each sum and +0.
func (s sums) withZero(op arm64.Op) {
	const zero = firstFactor
	asm.Do(arm64.Zero, zero)
	for _, sum := range slices.Concat(s...) {
		asm.Do(op, sum, sum, zero)
	}
}

func loadRow(at arm64.Register, row []int)  { asm.LoadVectors(at, 0, row...) }
func storeRow(at arm64.Register, row []int) { asm.StoreVectors(at, 0, row...) }

// next returns the word that a pointer points to, and moves past it.
func next(pointer arm64.Register) arm64.Register {
	word := asm.Register()
	asm.Line("MOVD.P 8(%s), %s", pointer, word)
	return word
}
