package allreduce

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// rounded returns how many of the first elements of a float32 block are summed in bfloat16.
func (o *operands) rounded(from, to int) int { return max(min(o.sum.Rounded, to)-from, 0) }

// foldRounded rounds after every shard, since a link could follow any of them.
func (o *operands) foldRounded(from, to int, shards tensor.Run, first bool) {
	sum := o.sum.Float32[from:to]
	for shard := shards.From; shard < shards.To; shard++ {
		o.terms.Float32.Fold(sum, from, tensor.Run{From: shard, To: shard + 1}, first && shard == shards.From)
		kernel.RoundBF16(sum[:o.rounded(from, to)])
	}
}

// packedLen is the length of the memory that the blocks with rounded elements travel from and to.
func (o *operands) packedLen() int {
	return min(roundUp(o.sum.Rounded, o.f32.size), o.f32.length) - o.sum.Rounded/2
}

// packing is a float32 block and its form on the wire. Each of the first words holds two rounded
// elements, one from each half of those. The elements that are left follow as they are.
type packing struct {
	values, words []float32
	pairs         int // if 0, the block travels in place and words is values
}

func (o *operands) packing(block int) packing {
	from, to := o.f32.bounds(block)
	values, pairs := o.sum.Float32[from:to], o.rounded(from, to)/2
	if pairs == 0 {
		return packing{values, values, 0}
	}
	return packing{values, o.packed[from/2:][:len(values)-pairs], pairs}
}

func (p packing) bytes() []byte { return raw.Bytes(p.words) }

func (p packing) pack() {
	if n := p.pairs; n > 0 {
		kernel.PackBF16(p.words[:n], p.values[:n], p.values[n:2*n])
		copy(p.words[n:], p.values[2*n:])
	}
}

func (p packing) unpack() {
	if n := p.pairs; n > 0 {
		kernel.UnpackBF16(p.values[:n], p.values[n:2*n], p.words[:n])
		copy(p.values[2*n:], p.words[n:])
	}
}
