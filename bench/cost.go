package main

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"
)

// ringSum is one of a run of sums, on an even number of ranks that hold equal shares of the shards.
// docs/scaling.md derives its terms.
type ringSum struct {
	ranks, bytes, blocks int
	burst                int // bytes that cross an idle link in no time
}

// hops is the longest chain of frames from the start of one sum to the start of the next.
func (s ringSum) hops() float64 {
	if s.blocks == 1 {
		return float64(s.ranks)
	}
	return float64(min(3*s.ranks/2, 2*s.ranks-2))
}

// load is the bytes that the busiest link carries.
func (s ringSum) load() float64 {
	switch {
	case s.ranks == 2:
		return float64(s.bytes)
	case s.ranks == 4 && s.blocks > 1:
		return 1.5 * float64(s.bytes)
	}
	return 2 * float64(s.bytes)
}

// fill is the bytes that the busiest link could have carried while it waited for blocks to come round.
func (s ringSum) fill() float64 {
	ahead := (s.blocks - 1) / 2 // of the last block, at the rank that starts it
	block := s.bytes / s.blocks
	return max(s.hops()*float64(max(block-s.burst, 0))+float64(ahead*block)-s.load(), 0)
}

func (s ringSum) terms() []float64 { return []float64{s.hops(), s.load(), s.fill()} }

type timedSum struct {
	ringSum
	seconds float64
}

// printCostModel fits the seconds of each term by least squares on the relative errors.
func printCostModel(sums []timedSum) {
	terms, ones := mat.NewDense(len(sums), 3, nil), mat.NewVecDense(len(sums), nil)
	for i, s := range sums {
		for j, term := range s.terms() {
			terms.Set(i, j, term/s.seconds)
		}
		ones.SetVec(i, 1)
	}
	var costs, fitted mat.VecDense
	check(costs.SolveVec(terms, ones))
	fitted.MulVec(terms, &costs)
	fmt.Printf("  model: %.1f µs for a hop + %.2f ns for a byte of load + %.2f ns for a byte of fill\n", costs.AtVec(0)*1e6, costs.AtVec(1)*1e9, costs.AtVec(2)*1e9)
	fmt.Println("  ranks     KiB  measured ms  model ms  residual")
	var squares float64
	for i, s := range sums {
		residual := fitted.AtVec(i) - 1
		squares += residual * residual
		fmt.Printf("  %5d %7d %12.4g %9.4g %+8.0f%%\n", s.ranks, s.bytes>>10, s.seconds*1e3, fitted.AtVec(i)*s.seconds*1e3, 100*residual)
	}
	fmt.Printf("  the residuals' root mean square is %.0f%%\n", 100*math.Sqrt(squares/float64(len(sums))))
}
