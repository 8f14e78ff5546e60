package gemm

//go:generate go run -C ../gen ./gemm ../gemm/kernels_gen_amd64.s
//go:generate go run -C ../gen ./gemm/neon ../gemm/kernels_gen_arm64.s

// kernels are the routines of one instruction set. portable.go says what each does.
type kernels struct {
	lanes          int // numbers in a vector
	denseVectors   int // the widest tile that dense takes
	stripVectors   int // the widest tile that sparse takes
	scatterVectors int // the widest row that indexedSparse takes

	dense, sparse                            func(*tile)
	copy, transpose, mark, prefetch          func(*block)
	indexedDense, indexedSparse, indexedCopy func(*indexed)
	// transposed is dense for a tile whose a holds the left factor's columns as its rows.
	transposed func(*tile)
	// peak runs depth rounds of twelve multiply-adds on registers: the yardstick of the benchmarks.
	peak func(*tile)
}

// tile is the argument of dense and sparse. For each element they compute
//
//	dst = relu(add + (chain + 0))
//
// where the chain runs from start through depth products of a and b.
type tile struct {
	row, col             int // of the corner, in each view that has such rows or columns
	rows, vectors, depth int
	a, b                 view
	masks                []uint64 // for each row of a, which numbers are not zero
	start, add, dst      view     // these may coincide, and add may be nil
	relu                 bool
}

// block is the argument of the routines that move numbers. Rows and cols are
// those of src. Except for prefetch, cols is a whole number of vectors, and for transpose so is rows.
type block struct {
	rows, cols int
	src, dst   view
	masks      []uint64
	nonzeros   int
}

// indexed is the argument of the kernels that find rows and columns through tables
// of offsets. Their depth is at least 1. Row must start at 0, and they may change it and rows.
type indexed struct {
	row, rows, vectors, depth int
	a, b, c, start            []float32
	aRows, aCols              []int32
	bRows, cRows              []int32
	span                      view     // the left factor of indexedSparse
	masks                     []uint64 // for each of its rows, which numbers to multiply
}
