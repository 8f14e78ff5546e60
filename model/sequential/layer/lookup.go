package layer

import (
	"slices"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// lookup reads vectors from the weight of an nn.Embedding, and folds its gradient.
// It keeps a gradient only for the ids that a shard uses, however many the weight has.
type lookup struct {
	width int // of a vector

	// For each shard in turn, its distinct ids in rising order, and the gradient of each.
	ids    []int32
	sums   []float32
	starts []int // of each shard among ids, and then their number

	uses []uint64 // an id above the place where it occurs, for sorting
}

// forward copies the vector of ids[i] to out[i*stride:].
func (l *lookup) forward(out []float32, stride int, weight []float32, ids []int32) {
	for i, id := range ids {
		copy(out[i*stride:], weight[int(id)*l.width:][:l.width])
	}
}

// backward takes the gradient of forward's out. Shard s has ids[bounds[s]*each:bounds[s+1]*each],
// and stored is as for Layer.Backward.
func (l *lookup) backward(outGrad []float32, stride int, ids []int32, bounds []int, each int, stored []float32) {
	if stored != nil {
		for i, id := range ids {
			vec.Add(stored[int(id)*l.width:][:l.width], outGrad[i*stride:][:l.width])
		}
		return
	}
	l.ids, l.starts, l.sums = l.ids[:0], append(l.starts[:0], 0), raw.Reuse(l.sums, len(ids)*l.width)
	for s := range len(bounds) - 1 {
		l.uses = l.uses[:0]
		for i := bounds[s] * each; i < bounds[s+1]*each; i++ {
			l.uses = append(l.uses, uint64(ids[i])<<32|uint64(i))
		}
		slices.Sort(l.uses)
		var sum []float32
		for n, use := range l.uses {
			if n == 0 || use>>32 != l.uses[n-1]>>32 {
				sum, l.ids = l.sums[len(l.ids)*l.width:][:l.width], append(l.ids, int32(use>>32))
				clear(sum)
			}
			vec.Add(sum, outGrad[int(uint32(use))*stride:][:l.width])
		}
		l.starts = append(l.starts, len(l.ids))
	}
}

// Fold implements tensor.Folder. The vectors that a shard did not use would add +0, which changes no sum.
func (l *lookup) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	if first {
		clear(sum)
	}
	for s := shards.From; s < shards.To; s++ {
		i, _ := slices.BinarySearch(l.ids[l.starts[s]:l.starts[s+1]], int32(offset/l.width))
		for i += l.starts[s]; i < l.starts[s+1]; i++ {
			part, at := overlap(sum, offset, int(l.ids[i])*l.width, l.width)
			if part == nil {
				break
			}
			vec.Add(part, l.sums[i*l.width+at:][:len(part)])
		}
	}
}
