package main

import "github.com/lockstep/lockstep/internal/kernel/gen/arm64"

const offsetSize = 4

// lookUp returns the address that entry i of a table gives, from a base.
func lookUp(base, table arm64.Register, i int) arm64.Register {
	address := asm.Register()
	asm.Line("MOVW %d(%s), %s", i*offsetSize, table, address)
	asm.Line("ADD %s<<2, %s, %[1]s", address, base)
	return address
}

// eachRowAt visits the rows of sums beside the places that a table gives.
func (s sums) eachRowAt(base, table arm64.Register, visit func(at arm64.Register, row []int)) {
	for r, row := range s {
		asm.Scope(func() { visit(lookUp(base, table, r), row) })
	}
}

func indexedDense(in args) {
	rows, a, b, c := in.load("rows"), in.load("a"), in.load("b"), in.load("c")
	start, aRows, cRows := in.load("start"), in.load("aRows"), in.load("cRows")
	in.eachWidth(denseVectors, func(vectors int) {
		eachHeight(rows, vectors, func(s sums) {
			asm.IfNotZero(start, func() {
				for _, row := range s {
					loadRow(start, row)
				}
			})
			asm.Unless("CBNZ "+string(start)+",", func() { s.eachRowAt(c, cRows, loadRow) })

			var left []arm64.Register
			for r := range s {
				left = append(left, lookUp(a, aRows, r))
			}
			aCols, bRows := in.load("aCols"), in.load("bRows")
			asm.Repeat(in.load("depth"), 1, func() {
				col := asm.Register()
				asm.Line("MOVW.P %d(%s), %s", offsetSize, aCols, col)
				for r, row := range left {
					asm.Line("FMOVS (%s)(%s<<2), F%d", row, col, firstFactor+r)
				}
				s.multiply(lookUp(b, bRows, 0), inLane(0))
				asm.Add(offsetSize, bRows)
			})

			s.withZero(arm64.FADD)
			s.eachRowAt(c, cRows, storeRow)
			asm.Add(len(s)*offsetSize, aRows, cRows)
		})
	})
}

func indexedSparse(in args) {
	rows, masks, a, aStride := in.load("rows"), in.load("masks"), in.load("span"), in.stride("span")
	b, bRows, c, cRows := in.load("b"), in.load("bRows"), in.load("c"), in.load("cRows")
	in.eachWidth(scatterVectors, func(vectors int) {
		asm.Repeat(rows, 1, func() {
			s, mask := newSums(1, vectors), next(masks)
			asm.IfNotZero(mask, func() {
				at := lookUp(c, cRows, 0)
				loadRow(at, s[0])
				s.multiplySetBits(mask, a, func(k arm64.Register) {
					asm.Line("MOVW (%s)(%s<<2), %[2]s", bRows, k)
					asm.Line("ADD %s<<2, %s, %[1]s", k, b)
				})
				s.withZero(arm64.FADD)
				storeRow(at, s[0])
			})
			asm.Line("ADD %s, %s", aStride, a)
			asm.Add(offsetSize, cRows)
		})
	})
}

// indexedCopy copies whole vectors and then single numbers, so it touches nothing past a row.
func indexedCopy(in args) {
	a, aRows, c, cRows := in.load("a"), in.load("aRows"), in.load("c"), in.load("cRows")
	asm.Repeat(in.load("rows"), 1, func() {
		from, to, cols := lookUp(a, aRows, 0), lookUp(c, cRows, 0), in.load("depth")
		copyVectors(to, from, cols)
		asm.Repeat(cols, 1, func() {
			asm.Line("FMOVS.P %d(%s), F0", floatSize, from)
			asm.Line("FMOVS.P F0, %d(%s)", floatSize, to)
		})
		asm.Add(offsetSize, aRows, cRows)
	})
}
