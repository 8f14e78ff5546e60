package histogram

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/kernel"
)

// sample returns rows whose totals nearly fill an int32, and of which about half are in bin 0.
func sample(r *rand.Rand, count, height int) (rows []uint16, bins []uint8, slopes []int64, total int64) {
	size := int64(1<<31-1) / int64(count)
	for i := range count {
		rows, slopes = append(rows, uint16(i)), append(slopes, Pack(r.Int64N(2*size)-size, r.Int64N(size)*r.Int64N(2)))
		total += slopes[i]
		for range Lanes {
			bins = append(bins, uint8(r.IntN(height)*r.IntN(2)))
		}
	}
	return rows, bins, slopes, total
}

func TestScanFindsWhatTryingEverySplitFinds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for trial := range 60 {
		height, width := []int{1, 2, 17, Bins}[trial%4], 1+trial%Lanes
		rows, bins, slopes, total := sample(r, 1+r.IntN(200), height)
		rule := Rule{Total: total, MinHessian: 1 + r.Int32N(1<<28)*r.Int32N(2), Lambda: float32(r.IntN(2) << 24), Alpha: float32(r.IntN(2) << 25)}
		var cells [Cells]int64
		Add(&cells, rows, bins, slopes, width)

		var want Best
		var omit [Lanes]int64
		for lane := range width {
			skipFirst := r.IntN(2) == 1
			if want.Score[lane] = NoScore; skipFirst {
				omit[lane] = cells[lane]
			}
			for last := range height {
				left := int64(0)
				for row, slope := range slopes {
					if bin := int(bins[row*Lanes+lane]); bin <= last && (bin > 0 || !skipFirst) {
						left += slope
					}
				}
				if score := rule.Score(left); score > want.Score[lane] {
					want.Score[lane], want.Bin[lane] = score, int32(last)
				}
			}
		}
		for _, level := range kernel.Available() {
			restore := kernel.Use(level)
			var got Best
			var cells [Cells]int64
			Add(&cells, rows, bins, slopes, width)
			rule.Scan(&got, cells[:height*Lanes], &omit)
			restore()
			if !slices.Equal(got.Score[:width], want.Score[:width]) || !slices.Equal(got.Bin[:width], want.Bin[:width]) {
				t.Fatalf("trial %d, %v, %d lanes:\n got %v\nwant %v", trial, level, width, got, want)
			}
		}
	}
}

func TestSubtractLeavesTheOtherRows(t *testing.T) {
	const height = 5
	rows, bins, slopes, _ := sample(rand.New(rand.NewPCG(3, 4)), 100, height)
	for _, level := range kernel.Available() {
		var all, some, others [Cells]int64
		Add(&all, rows, bins, slopes, Lanes)
		Add(&some, rows[:30], bins, slopes, Lanes)
		Add(&others, rows[30:], bins, slopes, Lanes)
		some[height*Lanes], others[height*Lanes] = 7, 7 // must stay
		restore := kernel.Use(level)
		Subtract(some[:height*Lanes], all[:], some[:])
		restore()
		if some != others {
			t.Errorf("%v: the difference is not the histogram of the other rows", level)
		}
	}
}

func TestPartitionKeepsTheOrderOfBothSides(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for trial := range 300 {
		rows, bins, _, _ := sample(r, 1+trial, 8)
		sides := make([][Bins]uint8, 1+trial%3/2)
		for lane := range sides {
			sides[lane][r.IntN(8)] = 1
		}
		var parts [2][]uint16
		for _, row := range rows {
			left := sides[0][bins[int(row)*Lanes]] | sides[len(sides)-1][bins[int(row)*Lanes+len(sides)-1]]
			parts[left] = append(parts[left], row)
		}
		for _, level := range kernel.Available() {
			got, restore := slices.Clone(rows), kernel.Use(level)
			lefts := Partition(got, make([]uint16, len(got)), bins, sides)
			restore()
			if !slices.Equal(got[:lefts], parts[1]) || !slices.Equal(got[lefts:], parts[0]) {
				t.Fatalf("%v: got %v and %v, want %v", level, got[:lefts], got[lefts:], parts)
			}
		}
	}
}

func BenchmarkAdd(b *testing.B) {
	rows, bins, slopes, _ := sample(rand.New(rand.NewPCG(5, 6)), 1<<16, Bins)
	var cells [Cells]int64
	b.SetBytes(int64(len(bins)))
	for b.Loop() {
		Add(&cells, rows, bins, slopes, Lanes)
	}
}

func BenchmarkScan(b *testing.B) {
	rows, bins, slopes, total := sample(rand.New(rand.NewPCG(5, 6)), 1<<12, Bins)
	var cells [Cells]int64
	Add(&cells, rows, bins, slopes, Lanes)
	for _, level := range kernel.Available() {
		b.Run(fmt.Sprint(level), func(b *testing.B) {
			defer kernel.Use(level)()
			rule, best, omit := Rule{Total: total, MinHessian: 1, Lambda: 1}, Best{}, [Lanes]int64{}
			for b.Loop() {
				rule.Scan(&best, cells[:], &omit)
			}
		})
	}
}
