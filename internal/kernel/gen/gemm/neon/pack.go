package main

import "github.com/lockstep/lockstep/internal/kernel/gen/arm64"

// eachSourceRow goes through the rows of src, so many at a time. Body may overwrite its registers.
func eachSourceRow(in args, rows int, body func(from, cols arm64.Register)) {
	src, stride := in.load("src"), in.stride("src")
	asm.Repeat(in.load("rows"), rows, func() {
		body(asm.Load(src), in.load("cols"))
		for range rows {
			asm.Line("ADD %s, %s", stride, src)
		}
	})
}

func copyBlock(in args) {
	dst, stride := in.load("dst"), in.stride("dst")
	eachSourceRow(in, 1, func(from, cols arm64.Register) {
		copyVectors(asm.Load(dst), from, cols)
		asm.Line("ADD %s, %s", stride, dst)
	})
}

// copyVectors copies whole vectors, and moves on. It leaves the rest in cols.
func copyVectors(to, from, cols arm64.Register) {
	for _, vectors := range []int{4, 1} {
		asm.Repeat(cols, vectors*arm64.Lanes, func() {
			loadRow(from, series(0, vectors))
			storeRow(to, series(0, vectors))
			asm.Add(vectors*arm64.VectorSize, from, to)
		})
	}
}

// transpose goes along the rows of src, one square at a time.
func transpose(in args) {
	dst, srcStride, dstStride := in.load("dst"), in.stride("src"), in.stride("dst")
	square, mixed := series(0, arm64.Lanes), series(arm64.Lanes, arm64.Lanes)
	eachSourceRow(in, arm64.Lanes, func(corner, cols arm64.Register) {
		to := asm.Load(dst)
		asm.Repeat(cols, arm64.Lanes, func() {
			from := asm.Load(corner)
			for _, v := range square {
				asm.LoadVectors(from, 0, v)
				asm.Line("ADD %s, %s", srcStride, from)
			}
			for _, i := range []int{0, 2} { // swap single numbers, and then pairs
				asm.Do(arm64.TRN1, mixed[i], square[i], square[i+1])
				asm.Do(arm64.TRN2, mixed[i+1], square[i], square[i+1])
			}
			for i := range 2 {
				asm.Do(arm64.TRN1D, square[i], mixed[i], mixed[i+2])
				asm.Do(arm64.TRN2D, square[i+2], mixed[i], mixed[i+2])
			}
			for _, v := range square {
				asm.StoreVectors(to, 0, v)
				asm.Line("ADD %s, %s", dstStride, to)
			}
			asm.Add(arm64.VectorSize, corner)
		})
		asm.Add(arm64.VectorSize, dst)
	})
}

// mark builds each row's mask from its last vector down.
func mark(in args) {
	const values, zero, laneBits = 0, 1, 2
	masks, total, bits := in.load("masks"), asm.Load("ZR"), asm.Register()
	asm.Do(arm64.Zero, zero)
	asm.Line("VMOVQ $0x200000001, $0x800000004, V%d", laneBits)
	eachSourceRow(in, 1, func(from, cols arm64.Register) {
		mask := asm.Load("ZR")
		asm.Line("ADD %s<<2, %s", cols, from)
		asm.Repeat(cols, arm64.Lanes, func() {
			asm.Line("FMOVQ.W %d(%s), F%d", -arm64.VectorSize, from, values)
			asm.Do(arm64.FCMEQ, values, values, zero)
			asm.Do(arm64.BIC, values, laneBits, values)
			asm.Line("VADDV V%d.S4, V%[1]d", values)
			asm.Line("FMOVS F%d, %s", values, bits)
			asm.Line("ORR %s<<%d, %s, %[1]s", mask, arm64.Lanes, bits)
		})
		asm.Line("MOVD.P %s, 8(%s)", mask, masks)
		asm.Line("FMOVD %s, F%d", mask, values)
		asm.Line("VCNT V%d.B8, V%[1]d.B8", values)
		asm.Line("VUADDLV V%d.B8, V%[1]d", values)
		asm.Line("FMOVD F%d, %s", values, bits)
		asm.Line("ADD %s, %s", bits, total)
	})
	asm.Line("MOVD %s, %s", total, in.field("nonzeros"))
}

// prefetch asks for src to be brought into the second-level cache.
func prefetch(in args) {
	const cacheLine = 64
	eachSourceRow(in, 1, func(line, cols arm64.Register) {
		asm.Repeat(cols, cacheLine/floatSize, func() {
			asm.Line("PRFM (%s), PLDL2KEEP", line)
			asm.Add(cacheLine, line)
		})
	})
}
