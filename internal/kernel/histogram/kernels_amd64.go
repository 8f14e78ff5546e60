package histogram

import "github.com/lockstep/lockstep/internal/kernel"

// AVX-512 runs the AVX2 kernels too: they are a small part of a round.

func scanFast(best *Best, cells []int64, omit *[Lanes]int64, r *Rule) bool {
	if kernel.Active() < kernel.AVX2 || len(cells) < Lanes {
		return false
	}
	for lane := 0; lane < Lanes; lane += 8 {
		scanAVX2(&best.Score[lane], &best.Bin[lane], &cells[lane], &omit[lane], len(cells)/Lanes,
			Gradient(r.Total), Hessian(r.Total), r.MinHessian, r.Lambda, r.Alpha, NoScore)
	}
	return true
}

func addFast(cells *[Cells]int64, rows []uint16, bins []uint8, slopes []int64, width int) bool {
	if kernel.Active() < kernel.AVX2 || len(rows) == 0 {
		return false
	}
	last := &rows[len(rows)-1]
	_, _ = bins[int(*last)*Lanes+Lanes-1], slopes[*last]
	addAMD64(&cells[0], &rows[0], last, &bins[0], &slopes[0], width)
	return true
}

func partitionFast(rows, rights []uint16, bins []uint8, side *[Bins]uint8) (lefts int, ok bool) {
	if kernel.Active() < kernel.AVX2 || len(rows) == 0 {
		return 0, false
	}
	last := &rows[len(rows)-1]
	_, _ = bins[int(*last)*Lanes], rights[len(rows)-1]
	return partitionAMD64(&rows[0], last, &rights[0], &bins[0], &side[0]), true
}

func subtractFast(dst, a, b []int64) bool {
	if kernel.Active() < kernel.AVX2 || len(dst) < Lanes {
		return false
	}
	subtractAVX2(&dst[0], &a[0], &b[0], len(dst)/Lanes)
	return true
}

//go:noescape
func scanAVX2(scores *float32, places *int32, cells, omit *int64, bins int, gradient, hessian, minHessian int32, lambda, alpha, noScore float32)

//go:noescape
func subtractAVX2(dst, x, y *int64, bins int)

//go:noescape
func addAMD64(cells *int64, first, last *uint16, bins *uint8, slopes *int64, width int)

//go:noescape
func partitionAMD64(first, last, rights *uint16, bins, side *uint8) int
