package allreduce

import (
	"context"
	"math"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"github.com/lockstep/lockstep/tensor"
)

// nearestBF16 keeps eight significant bits, by arithmetic where the kernel uses bit patterns.
func nearestBF16(x float32) float32 {
	fraction, exponent := math.Frexp(float64(x))
	return float32(math.Ldexp(math.RoundToEven(fraction*256), exponent-8))
}

// round has the first n float32 summed in bfloat16, by a plain loop.
func (p *problem) round(n int) *problem {
	shards, blockSize := len(p.f32), newCut(len(p.want.Float32)).size
	for i := range n {
		start := i / blockSize % 2 * (shards / 2)
		sum := nearestBF16(p.f32[start][i])
		for k := 1; k < shards; k++ {
			sum = nearestBF16(sum + p.f32[(start+k)%shards][i])
		}
		p.want.Float32[i] = sum
	}
	p.want.Rounded = n
	return p
}

func TestEverySplitGivesThePlainLoopsRoundedBits(t *testing.T) {
	endpoints := pipeEndpoints(t, 8)
	for shards := 1; shards <= 8; shards++ {
		p := newProblem(shards, twoBlocks+5, 3, 2).round(twoBlocks - 101)
		for cuts := range uint64(1) << (shards - 1) {
			p.solveOnSplit(t, endpoints, splitAt(shards, cuts))
		}
	}
}

func TestRoundingMayEndAnywhere(t *testing.T) {
	for name, endpoints := range transports {
		rings := joinAll(t, name, endpoints(t, 3), 1, 3, 1)
		for step, n := range [][2]int{
			{1, 1}, {2, 2}, {17, 17}, {17, 4}, {twoBlocks, 1}, {twoBlocks, minBlock - 1}, {twoBlocks, minBlock}, {twoBlocks, minBlock + 1},
			{twoBlocks, minBlock + 2}, {twoBlocks, twoBlocks}, {twoBlocks, 0}, {6*minBlock + 1, 6*minBlock + 1}, {6 * minBlock, 3*minBlock + 7},
		} {
			newProblem(5, n[0], 2, 1).round(n[1]).solveOnAll(t, rings, int64(step))
		}
	}
}

func TestRoundingHidesNoOverflow(t *testing.T) {
	nan, inf := math.Float32frombits(0x7fffffff), float32(math.Inf(1))
	terms := [][]float32{{nan, 1, inf, 1, inf, 3e38}, {1, nan, 1, -inf, -inf, 3e38}}
	rings := joinAll(t, "ring", tcpEndpoints(t, 2), 1, 1)
	wantNoErrors(t, eachRank(2, func(rank int) error {
		sum := make([]float32, 6)
		err := rings[rank].Sum(t.Context(), 0, tensor.Vector{Float32: sum, Rounded: 6}, tensor.Terms{Float32: stored{terms[rank]}})
		for i, x := range sum {
			if x-x == 0 {
				t.Errorf("rank %d: %v + %v is %v", rank, terms[0][i], terms[1][i], x)
			}
		}
		return err
	}))
}

func TestRoundingThatDiffersOrDoesNotFit(t *testing.T) {
	rings := joinAll(t, "ring", tcpEndpoints(t, 2), 1, 1)
	errs := eachRank(2, func(rank int) error {
		defer func() { _ = rings[rank].Close() }()
		return newProblem(2, 4, 0, 0).round(2+rank).solve(t.Context(), rings[rank], 0) // frames of one size
	})
	wantLinkError(t, errs[1], 0, 1, "with 3 rounded to bfloat16")
	for _, rounded := range []int{-1, 2} {
		if Alone(1).Sum(t.Context(), 0, tensor.Vector{Float32: []float32{0}, Rounded: rounded}, tensor.Terms{Float32: stored{{1}}}) == nil {
			t.Errorf("%d of 1 element were rounded", rounded)
		}
	}
}

type countingConn struct {
	net.Conn
	written *atomic.Int64
}

func (c countingConn) Write(b []byte) (int, error) {
	c.written.Add(int64(len(b)))
	return c.Conn.Write(b)
}

func TestRoundingHalvesTheBytes(t *testing.T) {
	var written atomic.Int64
	endpoints := pipeEndpoints(t, 2)
	dial := endpoints[0].dial
	endpoints[0].dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := dial(ctx, address)
		return countingConn{conn, &written}, err
	}
	newProblem(2, twoBlocks, 0, 0).round(twoBlocks).solveOnSplit(t, endpoints, []int{1, 1})
	if each := float64(written.Load()) / twoBlocks; each < 2 || each > 2.1 {
		t.Errorf("an element took %.2f bytes", each)
	}
}

// The error is that of docs/allreduce.md: its norm over the exact sum's. Terms are
// standard normal, about 0 as near a minimum, or about 1 as when the shards agree.
func TestTheErrorOfRounding(t *testing.T) {
	const length = twoBlocks
	random := rand.New(rand.NewPCG(1, 6))
	for _, shards := range []int{8, 64, 256} {
		for _, mean := range []float64{0, 1} {
			terms := makeTerms(shards, length, func() float32 { return float32(mean + random.NormFloat64()) })
			sum := make([]float32, length)
			if err := Alone(shards).Sum(t.Context(), 0, tensor.Vector{Float32: sum, Rounded: length}, tensor.Terms{Float32: stored(terms)}); err != nil {
				t.Fatal(err)
			}
			var wrong, whole float64
			for i, got := range sum {
				var exact float64
				for _, term := range terms {
					exact += float64(term[i])
				}
				wrong, whole = wrong+(float64(got)-exact)*(float64(got)-exact), whole+exact*exact
			}
			relative := math.Sqrt(wrong / whole)
			t.Logf("%d shards, mean %v: %.2f%%", shards, mean, 100*relative)
			// Unbiased errors of at most 2**-8 grow with the root of their number.
			if limit := math.Sqrt(float64(shards)) / 512; relative > limit {
				t.Errorf("%d shards, mean %v: the error is %v, above %v", shards, mean, relative, limit)
			}
		}
	}
}
