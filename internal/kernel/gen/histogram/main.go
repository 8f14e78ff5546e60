// Command histogram writes the assembly of package histogram, whose Go says what each kernel means.
package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	binSize    = 16 * 8 // the bytes of one bin's cells
	vectorSize = 32
)

func main() {
	scan()
	subtract()
	add()
	partition()
	Generate()
}

func load(name string) Register { return Load(Param(name), GP64()) }

func broadcastFloat(name string) VecVirtual {
	v := YMM()
	VBROADCASTSS(Load(Param(name), XMM()), v)
	return v
}

func broadcastInt(name string) VecVirtual {
	v := YMM()
	VMOVD(Load(Param(name), GP32()), v.AsX())
	VPBROADCASTD(v.AsX(), v)
	return v
}

func zero() VecVirtual {
	v := YMM()
	VPXOR(v, v, v)
	return v
}

// unpack parts eight cells into gradients and hessians, in the order 0 1 4 5 2 3 6 7.
func unpack(cells Register) (g, h VecVirtual) {
	g, h = YMM(), YMM()
	VMOVDQU(Mem{Base: cells}, h)
	VSHUFPS(U8(0b11_01_11_01), Mem{Base: cells, Disp: vectorSize}, h, g)
	VSHUFPS(U8(0b10_00_10_00), Mem{Base: cells, Disp: vectorSize}, h, h)
	return g, h
}

// storeInOrder undoes the order of unpack.
func storeInOrder(v VecVirtual, name string) {
	VPERMQ(U8(0b11_01_10_00), v, v)
	VMOVDQU(v, Mem{Base: load(name)})
}

// scan takes eight lanes, and at least one bin.
func scan() {
	TEXT("scanAVX2", NOSPLIT, "func(scores *float32, places *int32, cells, omit *int64, bins int, gradient, hessian, minHessian int32, lambda, alpha, noScore float32)")
	lambda, alpha, top := broadcastFloat("lambda"), broadcastFloat("alpha"), broadcastFloat("noScore")
	totalG, totalH, minHessian := broadcastInt("gradient"), broadcastInt("hessian"), broadcastInt("minHessian")
	cells, bins := load("cells"), load("bins")
	leftG, leftH := unpack(load("omit"))
	bin, topBin, nothing := zero(), zero(), zero()
	VPSUBD(leftG, nothing, leftG)
	VPSUBD(leftH, nothing, leftH)
	side := func(g, h VecVirtual) VecVirtual {
		score, weight := YMM(), YMM()
		VPABSD(g, score)
		VCVTDQ2PS(score, score)
		VSUBPS(alpha, score, score)
		VMAXPS(nothing, score, score)
		VMULPS(score, score, score)
		VCVTDQ2PS(h, weight)
		VADDPS(lambda, weight, weight)
		VDIVPS(weight, score, score)
		return score
	}

	Label("bin")
	g, h := unpack(cells)
	VPADDD(g, leftG, leftG)
	VPADDD(h, leftH, leftH)
	VPSUBD(leftG, totalG, g)
	VPSUBD(leftH, totalH, h)
	score := side(g, h)
	VADDPS(side(leftG, leftH), score, score)
	// A split that is not allowed becomes a NaN, which neither the comparison nor the maximum picks.
	refused, better, minusOne := YMM(), YMM(), YMM()
	VPMINSD(leftH, h, refused)
	VPCMPGTD(refused, minHessian, refused)
	VORPS(refused, score, score)
	VCMPPS(U8(0x11), score, top, better) // top < score
	VMAXPS(top, score, top)
	VPAND(bin, better, better)
	VPMAXSD(better, topBin, topBin)
	VPCMPEQD(nothing, nothing, minusOne)
	VPSUBD(minusOne, bin, bin)
	ADDQ(U32(binSize), cells)
	DECQ(bins)
	JNZ(LabelRef("bin"))

	storeInOrder(top, "scores")
	storeInOrder(topBin, "places")
	VZEROUPPER()
	RET()
}

// subtract takes at least one bin.
func subtract() {
	TEXT("subtractAVX2", NOSPLIT, "func(dst, x, y *int64, bins int)")
	dst, x, y, bins := load("dst"), load("x"), load("y"), load("bins")
	Label("bin")
	for at := 0; at < binSize; at += vectorSize {
		v := YMM()
		VMOVDQU(Mem{Base: x, Disp: at}, v)
		VPSUBQ(Mem{Base: y, Disp: at}, v, v)
		VMOVDQU(v, Mem{Base: dst, Disp: at})
	}
	for _, pointer := range []Register{dst, x, y} {
		ADDQ(U32(binSize), pointer)
	}
	DECQ(bins)
	JNZ(LabelRef("bin"))
	VZEROUPPER()
	RET()
}

// eachRow loops over the rows from first to last, and shows prefetch the row so many ahead. Both may overwrite their row.
// The loops are scalar: what they gain over Go is the prefetch, as a deep node's rows are far apart.
func eachRow(ahead int, prefetch, body func(row GPVirtual)) {
	next, last, row := load("first"), load("last"), GP64()
	Label("row")
	LEAQ(Mem{Base: next, Disp: 2 * ahead}, row)
	CMPQ(row, last)
	CMOVQHI(last, row)
	MOVWQZX(Mem{Base: row}, row)
	prefetch(row)
	MOVWQZX(Mem{Base: next}, row)
	body(row)
	ADDQ(U8(2), next)
	CMPQ(next, last)
	JLS(LabelRef("row"))
}

func prefetchBins(bins Register, row GPVirtual) {
	SHLQ(U8(4), row)
	PREFETCHT0(Mem{Base: bins, Index: row, Scale: 1})
}

func add() {
	TEXT("addAMD64", NOSPLIT, "func(cells *int64, first, last *uint16, bins *uint8, slopes *int64, width int)")
	cells, bins, slopes, width := load("cells"), load("bins"), load("slopes"), load("width")
	eachRow(24, func(row GPVirtual) {
		PREFETCHT0(Mem{Base: slopes, Index: row, Scale: 8})
		prefetchBins(bins, row)
	}, func(row GPVirtual) {
		slope, bin := GP64(), GP64()
		MOVQ(Mem{Base: slopes, Index: row, Scale: 8}, slope)
		SHLQ(U8(4), row)
		ADDQ(bins, row)
		for lane := range 16 {
			if lane > 0 && lane%4 == 0 {
				CMPQ(width, U8(lane))
				JLE(LabelRef("added"))
			}
			MOVBLZX(Mem{Base: row, Disp: lane}, bin.As32())
			SHLL(U8(7), bin.As32())
			ADDQ(slope, Mem{Base: cells, Index: bin, Scale: 1, Disp: 8 * lane})
		}
		Label("added")
	})
	RET()
}

func partition() {
	TEXT("partitionAMD64", NOSPLIT, "func(first, last, rights *uint16, bins, side *uint8) int")
	rows, rights, bins, side, lefts := load("first"), load("rights"), load("bins"), load("side"), GP64()
	XORQ(lefts, lefts)
	eachRow(128, func(row GPVirtual) { prefetchBins(bins, row) }, func(row GPVirtual) {
		MOVW(row.As16(), Mem{Base: rows, Index: lefts, Scale: 2})
		MOVW(row.As16(), Mem{Base: rights})
		SHLQ(U8(4), row)
		MOVBLZX(Mem{Base: bins, Index: row, Scale: 1}, row.As32())
		MOVBLZX(Mem{Base: side, Index: row, Scale: 1}, row.As32())
		ADDQ(row, lefts)
		XORQ(U8(1), row)
		LEAQ(Mem{Base: rights, Index: row, Scale: 2}, rights)
	})
	Store(lefts, ReturnIndex(0))
	RET()
}
