package gemm

import "github.com/lockstep/lockstep/internal/kernel"

var levels = [...]kernels{
	kernel.Portable: portable,
	kernel.AVX2: {
		lanes: 8, denseVectors: 3, stripVectors: 12, scatterVectors: 14,
		dense: denseAVX2, transposed: transposedAVX2, sparse: sparseAVX2, peak: peakAVX2,
		indexedDense: indexedDenseAVX2, indexedSparse: indexedSparseAVX2, indexedCopy: indexedCopyAVX2,
		copy: copyAVX2, transpose: transposeAVX2, mark: markAVX2, prefetch: prefetchAMD64,
	},
	kernel.AVX512: {
		lanes: 16, denseVectors: 4, stripVectors: 8, scatterVectors: 24,
		dense: denseAVX512, transposed: transposedAVX512, sparse: sparseAVX512, peak: peakAVX512,
		indexedDense: indexedDenseAVX512, indexedSparse: indexedSparseAVX512, indexedCopy: indexedCopyAVX512,
		copy: copyAVX512, transpose: transposeAVX512, mark: markAVX512, prefetch: prefetchAMD64,
	},
}

func denseAVX2(args *tile)
func transposedAVX2(args *tile)
func sparseAVX2(args *tile)
func peakAVX2(args *tile)
func copyAVX2(args *block)
func transposeAVX2(args *block)
func markAVX2(args *block)
func indexedDenseAVX2(args *indexed)
func indexedSparseAVX2(args *indexed)
func indexedCopyAVX2(args *indexed)

func denseAVX512(args *tile)
func transposedAVX512(args *tile)
func sparseAVX512(args *tile)
func peakAVX512(args *tile)
func copyAVX512(args *block)
func transposeAVX512(args *block)
func markAVX512(args *block)
func indexedDenseAVX512(args *indexed)
func indexedSparseAVX512(args *indexed)
func indexedCopyAVX512(args *indexed)

func prefetchAMD64(args *block)
