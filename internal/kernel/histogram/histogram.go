// Package histogram holds the inner loops of gradient boosting.
//
// A histogram covers Lanes features at once. Its cell for bin b of lane l is element
// b*Lanes + l, so a running sum over the bins is one vector addition for all the lanes.
// Cells are integers, so their sums are exact in any order.
package histogram

//go:generate go run -C ../gen ./histogram -out ../histogram/kernels_gen_amd64.s

// The size of a whole histogram, which fits in a first-level cache.
const (
	Lanes = 16
	Bins  = 256
	Cells = Bins * Lanes
)

// Pack returns a cell that holds a gradient and a hessian, which must not be negative.
// One addition of cells adds both, so long as each total fits an int32.
func Pack(gradient, hessian int64) int64 { return gradient<<32 + hessian }

// Gradient returns the gradient in a cell.
func Gradient(cell int64) int32 { return int32(cell >> 32) }

// Hessian returns the hessian in a cell.
func Hessian(cell int64) int32 { return int32(cell) }

// Add adds slopes[r], for each r in rows, which must rise, to one cell in each of the first width lanes:
// that of the bin in bins[r*Lanes+lane]. It may do the same for up to three more lanes.
func Add(cells *[Cells]int64, rows []uint16, bins []uint8, slopes []int64, width int) {
	if addFast(cells, rows, bins, slopes, width) {
		return
	}
	_ = cells[0]
	for _, r := range rows {
		at := int(r) * Lanes
		slope, bin := slopes[r], bins[at:at+Lanes:at+Lanes]
		addFour(cells, bin, 0, slope)
		if width > 4 {
			addFour(cells, bin, 4, slope)
		}
		if width > 8 {
			addFour(cells, bin, 8, slope)
		}
		if width > 12 {
			addFour(cells, bin, 12, slope)
		}
	}
}

func addFour(cells *[Cells]int64, bin []uint8, lane int, slope int64) {
	cells[int(bin[lane])*Lanes+lane] += slope
	cells[int(bin[lane+1])*Lanes+lane+1] += slope
	cells[int(bin[lane+2])*Lanes+lane+2] += slope
	cells[int(bin[lane+3])*Lanes+lane+3] += slope
}

// Partition moves the rows whose bin is marked with a 1, in any lane, to the front, and returns how many there are.
// The rows must rise, and both sides keep their order. rights is scratch.
func Partition(rows, rights []uint16, bins []uint8, sides [][Bins]uint8) (lefts int) {
	if len(sides) == 1 {
		if lefts, ok := partitionFast(rows, rights, bins, &sides[0]); ok {
			copy(rows[lefts:], rights)
			return lefts
		}
	}
	first := &sides[0]
	for i, row := range rows {
		at := int(row) * Lanes
		left := first[bins[at]]
		for lane := 1; lane < len(sides); lane++ {
			left |= sides[lane][bins[at+lane]]
		}
		rows[lefts], rights[i-lefts] = row, row
		lefts += int(left)
	}
	copy(rows[lefts:], rights)
	return lefts
}

// Rule scores the splits of one node. Its numbers are in the units of cells.
type Rule struct {
	Total         int64 // the node's rows
	MinHessian    int32 // of each side; at least 1
	Lambda, Alpha float32
}

// NoScore is below the score of every split that a Rule allows.
const NoScore = -1

// Score returns the score of the split that has these rows on its left.
func (r *Rule) Score(left int64) float32 {
	right := r.Total - left
	if min(Hessian(left), Hessian(right)) < r.MinHessian {
		return NoScore
	}
	return r.side(left) + r.side(right)
}

func (r *Rule) side(cell int64) float32 {
	g := Gradient(cell)
	shrunk := max(float32(max(g, -g))-r.Alpha, 0)
	return shrunk * shrunk / (float32(Hessian(cell)) + r.Lambda)
}

// Best is the highest score in each lane, and the first bin that has it.
type Best struct {
	Score [Lanes]float32
	Bin   [Lanes]int32
}

// Scan scores, in each lane and for each bin, the split whose left is the cells up to and
// including that bin, less omit, which is 0 or the first bin's cell.
func (r *Rule) Scan(best *Best, cells []int64, omit *[Lanes]int64) {
	if scanFast(best, cells, omit, r) {
		return
	}
	for lane := range Lanes {
		left, top, topBin := -omit[lane], float32(NoScore), 0
		for at := lane; at < len(cells); at += Lanes {
			if cells[at] == 0 && at > lane {
				continue // the same split as before
			}
			left += cells[at]
			if score := r.Score(left); score > top {
				top, topBin = score, at/Lanes
			}
		}
		best.Score[lane], best.Bin[lane] = top, int32(topBin)
	}
}

// Subtract sets dst = a - b, for histograms of one size. dst may be either of them.
func Subtract(dst, a, b []int64) {
	a, b = a[:len(dst)], b[:len(dst)]
	if !subtractFast(dst, a, b) {
		for i := range dst {
			dst[i] = a[i] - b[i]
		}
	}
}
