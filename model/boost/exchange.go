package boost

import (
	"context"
	"math"

	"github.com/lockstep/lockstep/internal/kernel/histogram"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// exchange is the memory of a level's reduce. Integers add exactly, so a worker need not
// keep its shards apart: it fills a term for each thread at most, and passes zeros for the rest.
type exchange struct {
	sum, zeros []int64
	own        [][]int64
	terms      [][]int64
}

// begin readies so many terms, of undefined values, for a sum of the given length.
func (e *exchange) begin(terms, length int) {
	for len(e.own) < terms {
		e.own = append(e.own, nil)
	}
	e.sum, e.zeros, e.own = raw.Reuse(e.sum, length), raw.Reuse(e.zeros, length), e.own[:terms]
	for i := range e.own {
		// The room at the end lets any block's cells be viewed as a whole histogram.
		e.own[i] = raw.Reuse(e.own[i], length+histogram.Cells)[:length]
	}
}

func (t *trainer) reduce(ctx context.Context, ring tensor.Summer) error {
	e := &t.exchange
	for e.terms = append(e.terms[:0], e.own...); len(e.terms) < t.held.Len(); {
		e.terms = append(e.terms, e.zeros)
	}
	return ring.Sum(ctx, t.batch.Step, tensor.Vector{Int64: e.sum}, tensor.Terms{Int64: e.terms})
}

// findSplits leaves each of the level's buds with its best split, in one reduce.
func (t *trainer) findSplits(ctx context.Context, ring tensor.Summer) error {
	if !t.plan.byColumns {
		if err := t.sumHistograms(ctx, ring); err != nil {
			return err
		}
	}
	t.each(t.ownBlocks.Len()*len(t.growth.level), t.tasks.examine)
	for _, b := range t.growth.buds {
		for i := range b.found {
			if s := &b.found[i]; b.found[0].beatenBy(s.score, s.feature) {
				b.found[0] = *s
			}
		}
	}
	if t.plan.byColumns {
		return t.gatherSplits(ctx, ring)
	}
	return nil
}

func (t *trainer) sumHistograms(ctx context.Context, ring tensor.Summer) error {
	e, level := &t.exchange, t.growth.level
	e.begin(min(ceilDiv(len(t.threads), len(t.blocks)), t.held.Len()), len(level)*t.cells)
	t.each(len(e.own)*len(t.blocks), t.tasks.count)
	if err := t.reduce(ctx, ring); err != nil {
		return err
	}
	for i, p := range level {
		if p.derived == nil { // a root knows only this worker's rows so far; any lane counts them all
			p.counted.total = 0
			for at := 0; at < t.blocks[0].cells; at += lanes {
				p.counted.total += e.sum[i*t.cells+at]
			}
		}
	}
	return nil
}

// count fills one block of one term, from its share of the chunks. Each chunk serves all the nodes while it is in the cache.
func (t *trainer) count(task, _ int) {
	own, index := t.exchange.own, task%len(t.blocks)
	term, block := task/len(t.blocks), &t.blocks[index]
	for i := range t.growth.level {
		clear(own[term][i*t.cells+block.offset:][:block.cells])
	}
	for chunk := term; chunk < t.matrix.chunks(); chunk += len(own) {
		for i, p := range t.growth.level {
			t.countChunk(own[term][i*t.cells+block.offset:], p.counted, index, chunk)
		}
	}
}

func (t *trainer) countChunk(cells []int64, b *bud, block, chunk int) {
	histogram.Add((*[histogram.Cells]int64)(cells[:histogram.Cells]), b.rows(chunk),
		t.matrix.chunk(block, chunk), b.slopes[chunk*chunkRows:], t.blocks[block].width)
}

// examine searches one block for both buds of a pair, and keeps the histograms that their children will need.
func (t *trainer) examine(task, thread int) {
	level := t.growth.level
	index, p := t.ownBlocks.From+task/len(level), level[task%len(level)]
	block := &t.blocks[index]
	cells := t.threads[thread].cells[:block.cells]
	if t.plan.byColumns {
		clear(cells)
		for chunk := range t.matrix.chunks() {
			t.countChunk(cells, p.counted, index, chunk)
		}
	} else {
		cells = t.exchange.sum[task%len(level)*t.cells+block.offset:][:block.cells]
	}
	t.search(p.counted, block, cells, thread)

	at, keep := block.offset-t.blocks[t.ownBlocks.From].offset, p.counted.cells != nil
	if keep {
		copy(p.counted.cells[at:], cells)
	}
	if p.derived != nil {
		parent, derived := p.derived.cells[at:][:block.cells], cells
		if keep {
			derived = parent
		}
		histogram.Subtract(derived, parent, cells)
		t.search(p.derived, block, derived, thread)
	}
}

// gatherSplits replaces this worker's best splits with the best of all workers.
// Each writes its own in the place of its first shard, among zeros.
func (t *trainer) gatherSplits(ctx context.Context, ring tensor.Summer) error {
	e, buds, size := &t.exchange, t.growth.buds, splitWords
	if t.anyCategories {
		size += maxListed / 4
	}
	e.begin(1, t.shards.Len()*len(buds)*size)
	clear(e.own[0])
	for i, b := range buds {
		b.found[0].encode(e.own[0][(t.held.From*len(buds)+i)*size:][:size])
	}
	if err := t.reduce(ctx, ring); err != nil {
		return err
	}
	for i := range len(e.sum) / size {
		if s, ok := decodeSplit(e.sum[i*size:][:size]); ok && buds[i%len(buds)].found[0].beatenBy(s.score, s.feature) {
			buds[i%len(buds)].found[0] = s
		}
	}
	return nil
}

// splitWords is the size of an encoded split, before its listed codes.
const splitWords = 3

// encode leaves zeros as they are if there is no split.
func (s *split) encode(words []int64) {
	if s.score != histogram.NoScore {
		words[0] = s.left
		words[1] = int64(math.Float32bits(s.score))<<32 | int64(s.feature)
		words[2] = int64(oneIf(s.missingLeft))<<16 | int64(s.codes)<<8 | int64(s.bin)
		copy(raw.Bytes(words[splitWords:]), raw.Bytes(s.listed[:s.codes]))
	}
}

func decodeSplit(words []int64) (s split, ok bool) {
	s = split{
		left: words[0], score: math.Float32frombits(uint32(words[1] >> 32)), feature: int32(words[1]),
		missingLeft: words[2]>>16 != 0, codes: uint8(words[2] >> 8), bin: uint8(words[2]),
	}
	copy(raw.Bytes(s.listed[:]), raw.Bytes(words[splitWords:]))
	return s, s.left != 0 // each side of a split has some weight
}
