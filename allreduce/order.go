package allreduce

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// These numbers decide the order of additions, so changing one changes every digest.
const (
	usualBlocks = 32        // enough to keep a ring's pipeline full
	minBlock    = 16 << 10  // elements; a smaller block is not worth a frame
	maxBlock    = 256 << 10 // elements; a larger one falls out of the cache between fold and send
	blockAlign  = 16        // a cache line of float32
)

// cut divides one part of a vector into blocks. It depends on the length alone.
type cut struct{ length, size int }

func newCut(length int) cut {
	blocks := max(min(length/minBlock, usualBlocks)&^1, 1)
	if length > usualBlocks*maxBlock {
		blocks = roundUp(divideUp(length, maxBlock), 2)
	}
	return cut{length, roundUp(max(divideUp(length, blocks), 1), blockAlign)}
}

func (c cut) blocks() int { return divideUp(c.length, c.size) }

// bounds is empty for a block past the end.
func (c cut) bounds(block int) (from, to int) {
	from = min(block*c.size, c.length)
	return from, min(from+c.size, c.length)
}

func divideUp(a, b int) int { return (a + b - 1) / b }
func roundUp(a, b int) int  { return divideUp(a, b) * b }

// route is the way of a block round the ring. Hop 0 is at the member that holds the block's
// first shard, and each further hop is one member on. A member may be visited up to three times.
type route struct {
	firstHop   int // the first at this member
	lastFold   int // the sum is whole after this hop
	lastHop    int // every member has the sum after this hop
	held       int // shards at this member
	startShard int // the block's first shard, counted within the run of the member at hop 0
}

func newRoute(plan *Plan, firstShard int) route {
	members, starter := len(plan.Members), 0
	for firstShard >= plan.Members[starter].Shards {
		firstShard -= plan.Members[starter].Shards
		starter++
	}
	lastFold := members - 1
	if firstShard > 0 {
		lastFold++ // back to the starter, for the shards that it skipped
	}
	return route{
		firstHop:   (plan.Rank - starter + members) % members,
		lastFold:   lastFold,
		lastHop:    lastFold + members - 1,
		held:       plan.Members[plan.Rank].Shards,
		startShard: firstShard,
	}
}

// shards returns which of its own shards this member adds at one of its hops up to lastFold.
func (r route) shards(hop int) tensor.Run {
	switch {
	case hop == 0:
		return tensor.Run{From: r.startShard, To: r.held}
	case r.firstHop == 0:
		return tensor.Run{To: r.startShard}
	default:
		return tensor.Run{To: r.held}
	}
}

// operands are the arguments of one Sum, cut into blocks. Block i of
// all three parts travels in one frame, so small parts cost no frames.
type operands struct {
	sum           tensor.Vector
	terms         tensor.Terms
	f32, f64, i64 cut
	packed        []float32 // the wire form of the blocks that have rounded elements
}

func newOperands(sum tensor.Vector, terms tensor.Terms) operands {
	return operands{sum: sum, terms: terms, f32: newCut(len(sum.Float32)), f64: newCut(len(sum.Float64)), i64: newCut(len(sum.Int64))}
}

// blocks is at least 1, so that even an empty sum checks that the calls match.
func (o *operands) blocks() int { return max(o.f32.blocks(), o.f64.blocks(), o.i64.blocks(), 1) }

func (o *operands) check(held int) error {
	if len(o.sum.Float32) > 0 && o.terms.Float32 == nil {
		return fmt.Errorf("a sum of %d float32 needs a Folder in its terms", len(o.sum.Float32))
	}
	if o.sum.Rounded < 0 || o.sum.Rounded > len(o.sum.Float32) {
		return fmt.Errorf("a sum of %d float32 cannot have %d of them rounded", len(o.sum.Float32), o.sum.Rounded)
	}
	if err := checkTerms(o.sum.Float64, o.terms.Float64, held); err != nil {
		return err
	}
	return checkTerms(o.sum.Int64, o.terms.Int64, held)
}

func checkTerms[N float64 | int64](sum []N, terms [][]N, held int) error {
	if len(sum) == 0 {
		return nil
	}
	if len(terms) != held {
		return fmt.Errorf("a sum has %d %T terms, but needs one for each of the %d shards held", len(terms), N(0), held)
	}
	for shard, term := range terms {
		if len(term) != len(sum) {
			return fmt.Errorf("%T term %d has length %d, but the sum has length %d", N(0), shard, len(term), len(sum))
		}
	}
	return nil
}

func (o *operands) fold(block int, shards tensor.Run, first bool) {
	if from, to := o.f32.bounds(block); o.rounded(from, to) > 0 {
		o.foldRounded(from, to, shards, first)
	} else if from < to {
		o.terms.Float32.Fold(o.sum.Float32[from:to], from, shards, first)
	}
	if from, to := o.f64.bounds(block); from < to {
		foldStored(o.sum.Float64[from:to], from, o.terms.Float64[shards.From:shards.To], first)
	}
	if from, to := o.i64.bounds(block); from < to {
		foldStored(o.sum.Int64[from:to], from, o.terms.Int64[shards.From:shards.To], first)
	}
}

func (o *operands) finished(block int) {
	if from, to := o.f32.bounds(block); from < to && o.sum.Finished != nil {
		o.sum.Finished(o.sum.Float32[from:to])
	}
}

func foldStored[N float64 | int64](sum []N, offset int, terms [][]N, first bool) {
	if first { // adding to zeros would lose a negative zero
		copy(sum, terms[0][offset:])
		terms = terms[1:]
	}
	for _, term := range terms {
		for i, x := range term[offset:][:len(sum)] {
			sum[i] += x
		}
	}
}

func (o *operands) payload(block int) payload {
	return payload{
		o.packing(block).bytes(),
		blockBytes(o.sum.Float64, o.f64, block),
		blockBytes(o.sum.Int64, o.i64, block),
	}
}

func blockBytes[N raw.Number](part []N, c cut, block int) []byte {
	from, to := c.bounds(block)
	return raw.Bytes(part[from:to])
}
