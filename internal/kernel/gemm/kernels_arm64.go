package gemm

import "github.com/lockstep/lockstep/internal/kernel"

var levels = [...]kernels{
	kernel.Portable: portable,
	kernel.NEON: {
		lanes: 4, denseVectors: 4, stripVectors: 16, scatterVectors: 24,
		dense: denseNEON, transposed: transposedNEON, sparse: sparseNEON, peak: peakNEON,
		indexedDense: indexedDenseNEON, indexedSparse: indexedSparseNEON, indexedCopy: indexedCopyNEON,
		copy: copyNEON, transpose: transposeNEON, mark: markNEON, prefetch: prefetchNEON,
	},
}

func denseNEON(args *tile)
func transposedNEON(args *tile)
func sparseNEON(args *tile)
func peakNEON(args *tile)
func copyNEON(args *block)
func transposeNEON(args *block)
func markNEON(args *block)
func prefetchNEON(args *block)
func indexedDenseNEON(args *indexed)
func indexedSparseNEON(args *indexed)
func indexedCopyNEON(args *indexed)
