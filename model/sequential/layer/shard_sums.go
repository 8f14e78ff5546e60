package layer

import (
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// shardSums keeps each shard's gradient for a Learner that has few parameters.
type shardSums struct{ vec.Stored }

// of returns the gradient that a shard's rows are added to, given Layer.Backward's stored.
func (s *shardSums) of(shard int, stored []float32) []float32 {
	if stored != nil {
		return stored
	}
	clear(s.Stored[shard])
	return s.Stored[shard]
}

// reserve makes room for a pass, after which threads may call of for different shards.
func (s *shardSums) reserve(pass Pass, size int) {
	for len(s.Stored) < len(pass.Bounds)-1 {
		s.Stored = append(s.Stored, raw.Make[float32](size))
	}
}

// rowGroups cuts the rows of a pass into groups of about one chunk, for threads.
type rowGroups struct{ rows, width int }

func (g rowGroups) size() int  { return max(1, chunk/g.width) }
func (g rowGroups) count() int { return (g.rows + g.size() - 1) / g.size() }

func (g rowGroups) group(i int) rowRange {
	return rowRange{i * g.size(), min((i+1)*g.size(), g.rows), g.width}
}

// rowRange is some adjacent rows.
type rowRange struct{ from, to, width int }

// of returns their part of values that has a whole row for each, and each that of one number for each.
func (r rowRange) of(values []float32) []float32   { return values[r.from*r.width : r.to*r.width] }
func (r rowRange) each(values []float32) []float32 { return values[r.from:r.to] }
