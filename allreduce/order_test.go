package allreduce

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/tensor"
)

// twoBlocks is the shortest vector that has an odd block.
const twoBlocks = 2 * minBlock

// splitAt cuts the shards after each one whose bit is set.
func splitAt(shards int, cuts uint64) []int {
	split := []int{1}
	for shard := range shards - 1 {
		if cuts>>shard&1 == 1 {
			split = append(split, 0)
		}
		split[len(split)-1]++
	}
	return split
}

func (p *problem) solveOnSplit(t *testing.T, endpoints []*Endpoint, split []int) {
	t.Helper()
	rings := joinAll(t, fmt.Sprint(split), endpoints, split...)
	p.solveOnAll(t, rings, 0)
	closeAll(rings)
}

func TestEverySplitGivesThePlainLoopsBits(t *testing.T) {
	endpoints := pipeEndpoints(t, 9)
	for shards := 1; shards <= 9; shards++ {
		p := newProblem(shards, twoBlocks+5, 3, 2)
		for cuts := range uint64(1) << (shards - 1) {
			p.solveOnSplit(t, endpoints, splitAt(shards, cuts))
		}
	}
}

func TestSplitsOf64Shards(t *testing.T) {
	endpoints, p := tcpEndpoints(t, 64), newProblem(64, twoBlocks+5, 3, 2)
	random := rand.New(rand.NewPCG(6, 4))
	for _, cuts := range []uint64{0, math.MaxUint64, 1 << 30, 1 << 31, 1 << 32, 0xAAAAAAAAAAAAAAAA, random.Uint64(), random.Uint64() & random.Uint64() & random.Uint64()} {
		p.solveOnSplit(t, endpoints, splitAt(64, cuts))
	}
}

// The hash pins the order, which is part of the numerics version, and shows that the terms can tell orders apart.
func TestOrderIsPinned(t *testing.T) {
	p := newProblem(8, 5*minBlock+3, twoBlocks+1, 2)
	p.solveOnAll(t, []*Ring{Alone(8)}, 0)
	if got, want := xxh3.HashString(vectorBytes(p.want)), uint64(0xe89acbae7d086303); got != want {
		t.Errorf("the sum's hash is %#x, want %#x", got, want)
	}
	rising := make([]float32, len(p.want.Float32))
	stored(p.f32).Fold(rising, 0, tensor.Run{To: 8}, true)
	if slices.Equal(rising, p.want.Float32) {
		t.Error("these terms give the same bits in another order")
	}
	if last := p.want.Float32[len(rising)-1]; last != 0 || !math.Signbit(float64(last)) {
		t.Errorf("the sum of negative zeros is %v", last)
	}
}

func TestAwkwardLengthsOnOneRing(t *testing.T) {
	for name, endpoints := range transports {
		rings := joinAll(t, name, endpoints(t, 3), 1, 3, 1)
		for step, n := range [][3]int{
			{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {17, 2, 3}, {twoBlocks - 1, 0, 0}, {twoBlocks, 1, 1},
			{0, 0, 0}, {3, 4*minBlock + 1, twoBlocks + 7}, {33*minBlock + 1, 1, 0},
		} {
			newProblem(5, n[0], n[1], n[2]).solveOnAll(t, rings, int64(step/2))
		}
	}
}

func TestBlockSizes(t *testing.T) {
	for _, c := range []struct{ length, blocks, size int }{
		{0, 0, 16}, {1, 1, 16}, {32767, 1, 32768}, {32768, 2, 16384}, {65535, 2, 32768}, {247766, 14, 17712},
		{5824522, 32, 182032}, {8 << 20, 32, 256 << 10}, {8<<20 + 1, 34, 246736}, {1 << 30, 4096, 256 << 10},
	} {
		if got := newCut(c.length); got.blocks() != c.blocks || got.size != c.size {
			t.Errorf("%d elements make %d blocks of %d, want %d of %d", c.length, got.blocks(), got.size, c.blocks, c.size)
		}
	}
}

func TestFolderSeesEachElementOfEachShardOnce(t *testing.T) {
	const length = 4 * minBlock
	rings := joinAll(t, "ring", tcpEndpoints(t, 2), 3, 1)
	wantNoErrors(t, eachRank(2, func(rank int) error {
		calls, elements := 0, 0
		count := folderFunc(func(sum []float32, _ int, shards tensor.Run, _ bool) {
			calls++
			elements += len(sum) * shards.Len()
		})
		err := rings[rank].Sum(t.Context(), 0, tensor.Vector{Float32: make([]float32, length)}, tensor.Terms{Float32: count})
		// Odd blocks start in the middle of rank 0's run, so it folds those in two calls.
		if held, _ := rings[rank].Shards(); calls != []int{6, 4}[rank] || elements != length*held.Len() {
			t.Errorf("rank %d folded %d elements in %d calls", rank, elements, calls)
		}
		return err
	}))
}
