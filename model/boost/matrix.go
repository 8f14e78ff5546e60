package boost

import (
	"context"
	"math"

	"github.com/lockstep/lockstep/internal/kernel/histogram"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/tensor"
)

// chunkRows is how many rows are partitioned together: few enough to stay in the cache, and to number with a uint16.
const chunkRows = 1 << 16

// matrix is a run of rows as bins: block after block, with `lanes` bytes for each row in each.
type matrix struct {
	bins []uint8
	rows int
}

func (m matrix) chunks() int { return ceilDiv(m.rows, chunkRows) }

// chunk returns a block's bins from the first row of a chunk on.
func (m matrix) chunk(block, chunk int) []uint8 { return m.bins[(block*m.rows+chunk*chunkRows)*lanes:] }

// fill turns a matrix of zeros into that of the stored rows from first on.
func (m matrix) fill(ctx context.Context, l *layout, stored tensor.Tensor, first, threads int) error {
	const tileRows = 1024 // stay in the cache while each of a block's features is binned
	width := len(l.features)
	tables := make([][histogram.Bins]uint32, width)
	for i := range tables {
		tables[i] = l.features[i].table(stored.Type == tensor.Uint8)
	}
	parallel.For(threads, ceilDiv(m.rows, tileRows), func(tile, _ int) {
		if ctx.Err() != nil {
			return
		}
		from, to := tile*tileRows, min((tile+1)*tileRows, m.rows)
		for i := range l.features {
			f, at := &l.features[i], (first+from)*width+i
			bins := m.chunk(f.block, 0)[from*lanes : to*lanes]
			switch {
			case stored.Type == tensor.Uint8:
				binBytes(bins[f.lane:], stored.Bytes[at:], width, &tables[i])
			case f.categories != nil:
				f.binCategories(bins, tensor.Values[float32](stored)[at:], width)
			default:
				binNumbers(bins[f.lane:], tensor.Values[float32](stored)[at:], width, &tables[i])
			}
		}
	})
	return ctx.Err()
}

// table returns a feature's edges, padded with keys that no number has, or else the bin of each byte.
func (f *feature) table(ofBytes bool) (table [histogram.Bins]uint32) {
	for i := copy(table[:], f.edges); i < len(table); i++ {
		table[i] = math.MaxUint32
	}
	if ofBytes {
		edges := table
		for i, key := range byteKeys {
			table[i] = uint32(binOf(&edges, key))
		}
	}
	return table
}

// binOf is a binary search with no branch to mispredict.
func binOf(edges *[histogram.Bins]uint32, key uint32) uint8 {
	bin, above := uint8(0), int64(key)+1
	try := func(step uint8) { bin += step & uint8((int64(edges[bin+step])-above)>>63) }
	try(128)
	try(64)
	try(32)
	try(16)
	try(8)
	try(4)
	try(2)
	try(1)
	return bin
}

func binBytes(bins, stored []uint8, stride int, table *[histogram.Bins]uint32) {
	for to, from := 0, 0; to < len(bins); to, from = to+lanes, from+stride {
		bins[to] = uint8(table[stored[from]])
	}
}

func binNumbers(bins []uint8, stored []float32, stride int, edges *[histogram.Bins]uint32) {
	for to, from := 0, 0; to < len(bins); to, from = to+lanes, from+stride {
		bins[to] = binOf(edges, keyOf(stored[from]))
	}
}

func (f *feature) binCategories(bins []uint8, stored []float32, stride int) {
	for to, from := 0, 0; to < len(bins); to, from = to+lanes, from+stride {
		code := missingCode
		if x := stored[from]; isCategory(x, float32(len(f.codes))) {
			code = int(f.codes[int(x)])
		}
		if code != noCode {
			lane, bin := f.place(code)
			bins[to+lane] = uint8(bin)
		}
	}
}
