package main

import "github.com/lockstep/lockstep/internal/kernel/gen/arm64"

// tile is the state of a multiplying kernel: the corner of the rows that it has come to.
type tile struct {
	args
	row, col arm64.Register
}

func newTile(in args) tile { return tile{in, in.load("row"), in.load("col")} }

// column returns where a column begins in a view's first row, and the view's stride.
func (t tile) column(view string, col arm64.Register) (at, stride arm64.Register) {
	at = t.load(view)
	asm.Line("ADD %s<<2, %s", col, at)
	return at, t.stride(view)
}

// skipRows moves a pointer down to the present row.
func (t tile) skipRows(at, stride arm64.Register) {
	asm.Line("MADD %s, %s, %s, %[2]s", stride, at, t.row)
}

// eachRow visits the rows of sums beside their place in a view.
func (t tile) eachRow(view string, s sums, visit func(at arm64.Register, row []int)) {
	asm.Scope(func() {
		at, stride := t.column(view, t.col)
		t.skipRows(at, stride)
		for r, row := range s {
			if r > 0 {
				asm.Line("ADD %s, %s", stride, at)
			}
			visit(at, row)
		}
	})
}

// chains starts the sums, runs multiply, finishes them and moves on past their rows.
func (t tile) chains(s sums, multiply func()) {
	t.eachRow("start", s, loadRow)
	asm.Scope(multiply)
	s.withZero(arm64.FADD)
	option := t.load("add")
	asm.IfNotZero(option, func() {
		t.eachRow("add", s, func(at arm64.Register, row []int) {
			eachVector(at, len(row), func(i, loaded int) { asm.Do(arm64.FADD, row[i], row[i], loaded) })
		})
	})
	asm.Line("MOVBU %s, %s", t.field("relu"), option)
	asm.IfNotZero(option, func() { s.withZero(arm64.FMAX) }) // which keeps a NaN
	t.eachRow("dst", s, storeRow)
	asm.Add(len(s), t.row)
}

// leftReader goes through k. For each, it loads the left factor of so many rows and calls multiply.
type leftReader func(t tile, rows int, multiply func(factorOf))

func dense(in args, left leftReader) {
	t, rows := newTile(in), in.load("rows")
	in.eachWidth(denseVectors, func(vectors int) {
		eachHeight(rows, vectors, func(s sums) {
			t.chains(s, func() {
				// The result's lines arrive while its chains run.
				t.eachRow("dst", s, func(at arm64.Register, _ []int) { asm.Line("PRFM (%s), PSTL1KEEP", at) })
				b, bStride := t.column("b", t.col)
				left(t, len(s), func(factor factorOf) {
					s.multiply(b, factor)
					asm.Line("ADD %s, %s", bStride, b)
				})
			})
		})
	})
}

// byRows loads a vector of each row while whole ones last, and then single numbers.
func (t tile) byRows(rows int, multiply func(factorOf)) {
	a, stride := []arm64.Register{t.load("a")}, t.stride("a")
	t.skipRows(a[0], stride)
	for r := 1; r < rows; r++ {
		a = append(a, asm.Register())
		asm.Line("ADD %s, %s, %s", stride, a[r-1], a[r])
	}
	depth := t.load("depth")
	for _, numbers := range []int{arm64.Lanes, 1} {
		asm.Repeat(depth, numbers, func() {
			for r, at := range a {
				asm.Line("%s.P %d(%s), F%d", loadOf[numbers], numbers*floatSize, at, firstFactor+r)
			}
			for lane := range numbers {
				multiply(inLane(lane))
			}
		})
	}
}

// loadOf names the instruction that loads so many numbers.
var loadOf = map[int]string{1: "FMOVS", 2: "FMOVD", 4: "FMOVQ"}

// byColumns finds the factors of adjacent rows in adjacent lanes.
func (t tile) byColumns(rows int, multiply func(factorOf)) {
	a, stride := t.column("a", t.row)
	asm.Repeat(t.load("depth"), 1, func() {
		for r := 0; r < rows; r += arm64.Lanes {
			asm.Line("%s %d(%s), F%d", loadOf[min(arm64.Lanes, rows-r)], r*floatSize, a, firstFactor+r/arm64.Lanes)
		}
		asm.Line("ADD %s, %s", stride, a)
		multiply(func(r int) (int, int) { return firstFactor + r/arm64.Lanes, r % arm64.Lanes })
	})
}

// sparse takes one row at a time, and visits only the set bits of its mask.
func sparse(in args) {
	t := newTile(in)
	rows, masks, a, aStride := t.load("rows"), t.load("masks"), t.load("a"), t.stride("a")
	b, bStride := t.column("b", t.col)
	t.skipRows(a, aStride)
	asm.Line("ADD %s<<3, %s", t.row, masks)
	in.eachWidth(stripVectors, func(vectors int) {
		asm.Repeat(rows, 1, func() {
			s, mask := newSums(1, vectors), next(masks)
			t.chains(s, func() {
				asm.IfNotZero(mask, func() {
					s.multiplySetBits(mask, a, func(k arm64.Register) { asm.Line("MADD %s, %s, %s, %[3]s", bStride, b, k) })
				})
			})
			asm.Line("ADD %s, %s", aStride, a)
		})
	})
}

// peak runs depth rounds of twelve multiply-adds that touch no memory. It takes
// two rounds at a time, since twelve chains would not fill four pipes.
func peak(in args) {
	const round, zero = 12, 0
	for _, v := range series(zero, 1+2*round) {
		asm.Do(arm64.Zero, v)
	}
	depth := in.load("depth")
	for _, rounds := range []int{2, 1} {
		asm.Repeat(depth, rounds, func() {
			for _, sum := range series(zero+1, rounds*round) {
				asm.Do(arm64.FMLA, sum, zero, zero)
			}
		})
	}
}
