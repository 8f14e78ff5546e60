package data

import (
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/combin"
	"gonum.org/v1/gonum/stat/distuv"
)

func epochOf(p Plan, epoch int64) []int {
	var rows []int
	for step := epoch * p.StepsPerEpoch(); step < (epoch+1)*p.StepsPerEpoch(); step++ {
		for shard := range p.shards {
			rows = append(rows, p.Shard(nil, step, shard)...)
		}
	}
	return rows
}

func TestEachRowComesOnceAnEpochInANewOrder(t *testing.T) {
	for _, rows := range []int{17, 255, 256, 257, 1000, 4099} {
		var orders [][]int
		for seed := range uint64(2) {
			for epoch := range int64(3) {
				order := epochOf(NewPlan(rows, 10, 8, seed, true), epoch)
				if !slices.Equal(slices.Sorted(slices.Values(order)), upTo(rows)) {
					t.Fatalf("%d rows: epoch %d is not a permutation", rows, epoch)
				}
				if slices.ContainsFunc(orders, func(earlier []int) bool { return slices.Equal(earlier, order) }) {
					t.Errorf("%d rows: seed %d, epoch %d repeats an order", rows, seed, epoch)
				}
				if !slices.Equal(order, epochOf(NewPlan(rows, 10, 3, seed, true), epoch)) {
					t.Errorf("%d rows: the batches depend on how they are split", rows)
				}
				orders = append(orders, order)
			}
		}
	}
}

func TestShortBatchesAndEmptyShards(t *testing.T) {
	for _, c := range []struct {
		rows, batch int
		want        []int
	}{{23, 10, []int{10, 10, 3}}, {7, 3, []int{3, 3, 1}}, {20, 10, []int{10, 10}}, {5, 0, []int{5}}, {5, 64, []int{5}}, {1, 1, []int{1}}} {
		p := NewPlan(c.rows, c.batch, 8, 1, true)
		if p.StepsPerEpoch() != int64(len(c.want)) {
			t.Fatalf("%v: %d steps in an epoch", c, p.StepsPerEpoch())
		}
		for step := range 2 * p.StepsPerEpoch() {
			var sizes []int
			total := 0
			for shard := range 8 {
				sizes = append(sizes, len(p.Shard([]int{-1}, step, shard)))
				total += sizes[shard]
			}
			if want := c.want[int(step)%len(c.want)]; total != want || p.BatchRows(step) != want || slices.Max(sizes)-slices.Min(sizes) > 1 {
				t.Errorf("%v: step %d has %d rows in shards of %v", c, step, p.BatchRows(step), sizes)
			}
		}
	}
}

func TestFullAndUnshuffledBatchesKeepTheirOrder(t *testing.T) {
	for _, p := range []Plan{NewPlan(50, 0, 8, 1, true), NewPlan(50, 50, 8, 1, true), NewPlan(50, 7, 8, 1, false)} {
		if got := epochOf(p, 2); !slices.Equal(got, upTo(50)) {
			t.Errorf("%+v gives %v", p, got)
		}
	}
}

func TestEveryOrderOfAFewRowsIsAsLikely(t *testing.T) {
	for rows := 2; rows <= 5; rows++ {
		orders := combin.NumPermutations(rows, rows)
		counts, expected := make([]float64, orders), slices.Repeat([]float64{6000 / float64(orders)}, orders)
		for epoch := range int64(6000) {
			counts[combin.PermutationIndex(epochOf(NewPlan(rows, 1, 1, 7, true), epoch), rows, rows)]++
		}
		if p := (distuv.ChiSquared{K: float64(orders - 1)}).Survival(stat.ChiSquare(counts, expected)); p < 1e-4 {
			t.Errorf("%d rows: orders have the counts %v (p = %g)", rows, counts, p)
		}
	}
}

func TestNeighboursAreScattered(t *testing.T) {
	order := epochOf(NewPlan(60000, 256, 1, 1, true), 0)
	rows, positions := make([]float64, len(order)), make([]float64, len(order))
	for i, row := range order {
		rows[i], positions[i] = float64(row), float64(i)
	}
	for _, r := range []float64{stat.Correlation(rows, positions, nil), stat.Correlation(rows[1:], rows[:len(rows)-1], nil)} {
		if r*r > 16.0/60000 { // four standard errors
			t.Errorf("correlation %g", r)
		}
	}
}
