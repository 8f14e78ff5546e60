package data

import "github.com/lockstep/lockstep/tensor/random"

// Plan says which rows each shard of each step holds. It is a pure function of
// its arguments, so any worker can compute any shard with no cursor to share.
type Plan struct {
	rows, batch, shards int
	seed                uint64
	shuffle             bool
}

// NewPlan plans batches of the given size, or of all rows if that is 0 or more than there are.
// A batch of all rows is never shuffled. rows and shards must be positive.
func NewPlan(rows, batch, shards int, seed uint64, shuffle bool) Plan {
	if batch <= 0 || batch >= rows {
		batch, shuffle = rows, false
	}
	return Plan{rows: rows, batch: batch, shards: shards, seed: seed, shuffle: shuffle}
}

// StepsPerEpoch returns the number of steps in one pass over the rows.
func (p Plan) StepsPerEpoch() int64 { return int64((p.rows + p.batch - 1) / p.batch) }

// BatchRows returns the size of a step's batch, counting steps from 0. An epoch's last may be short.
func (p Plan) BatchRows(step int64) int { return min(p.batch, p.rows-p.start(step)) }

// Samples returns how many rows the first steps hold in all.
func (p Plan) Samples(steps int64) int64 {
	return steps/p.StepsPerEpoch()*int64(p.rows) + int64(p.start(steps))
}

// start returns the position in its epoch of a step's first row.
func (p Plan) start(step int64) int { return int(step%p.StepsPerEpoch()) * p.batch }

// ShardStart returns the place in a step's batch of a shard's first row.
func (p Plan) ShardStart(step int64, shard int) int { return p.BatchRows(step) * shard / p.shards }

// Shard appends the rows of one shard of a step's batch to dst[:0]. The shards
// are contiguous parts of the batch whose sizes differ by at most one; some may be empty.
func (p Plan) Shard(dst []int, step int64, shard int) []int {
	start := p.start(step)
	dst = dst[:0]
	for i, end := p.ShardStart(step, shard), p.ShardStart(step, shard+1); i < end; i++ {
		dst = append(dst, start+i)
	}
	if p.shuffle {
		order := newPermutation(p.rows, random.New(p.seed, "shuffle", uint64(step/p.StepsPerEpoch())))
		for i, position := range dst {
			dst[i] = order.at(position)
		}
	}
	return dst
}
