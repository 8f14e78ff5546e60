package gemm

import "github.com/lockstep/lockstep/internal/kernel"

var levels = [...]kernels{
	kernel.Portable: portable,
	kernel.AVX2: {
		lanes: 8, denseVectors: 3, stripVectors: 12,
		dense: denseAVX2, sparse: sparseAVX2, peak: peakAVX2,
		copy: copyAVX2, transpose: transposeAVX2, mark: markAVX2, prefetch: prefetchAMD64,
	},
	kernel.AVX512: {
		lanes: 16, denseVectors: 4, stripVectors: 8,
		dense: denseAVX512, sparse: sparseAVX512, peak: peakAVX512,
		copy: copyAVX512, transpose: transposeAVX512, mark: markAVX512, prefetch: prefetchAMD64,
	},
}

func denseAVX2(args *tile)
func sparseAVX2(args *tile)
func peakAVX2(args *tile)
func copyAVX2(args *block)
func transposeAVX2(args *block)
func markAVX2(args *block)

func denseAVX512(args *tile)
func sparseAVX512(args *tile)
func peakAVX512(args *tile)
func copyAVX512(args *block)
func transposeAVX512(args *block)
func markAVX512(args *block)

func prefetchAMD64(args *block)
