package vec

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// Stored is a tensor.Folder over one whole vector for each shard.
type Stored [][]float32

// Zeroed returns a shard's vector, cleared, and allocates it the first time. Shards first ask in order.
func (s *Stored) Zeroed(shard, length int) []float32 {
	if shard == len(*s) {
		*s = append(*s, raw.Make[float32](length))
	}
	clear((*s)[shard])
	return (*s)[shard]
}

// Fold implements tensor.Folder. It adds up to four shards in each pass over sum.
func (s Stored) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	rest := s[shards.From:shards.To]
	block := func(i int) []float32 { return rest[i][offset:len(rest[i]):len(rest[i])][:len(sum)] }
	running := sum
	if first && len(rest) > 0 {
		running, rest = block(0), rest[1:]
		if len(rest) == 0 {
			copy(sum, running)
		}
	}
	for ; len(rest) >= 4; running, rest = sum, rest[4:] {
		kernel.Fold5(sum, running, block(0), block(1), block(2), block(3))
	}
	switch len(rest) {
	case 3:
		kernel.Fold4(sum, running, block(0), block(1), block(2))
	case 2:
		kernel.Fold3(sum, running, block(0), block(1))
	case 1:
		kernel.Fold2(sum, running, block(0))
	}
}
