package gemm

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

// Folder is a tensor.Folder whose terms are row-major products, one for each
// shard. It stores none of them: a chain joins the running sum as it ends.
// It is not safe for concurrent use.
type Folder struct {
	team team

	a         left
	firstSpan []int // of each shard, and then the number of spans
	b         Matrix
	strips    cut
	panels    []panel // for each strip, for each span
	packed    []float32

	// The Fold in progress.
	sum    []float32
	offset int
	shards tensor.Run
	first  bool
	bands  cut

	packSpan, foldPart func(i, thread int) // bound once, as binding allocates
}

// NewFolder returns a Folder that uses up to so many threads.
func NewFolder(threads int) *Folder {
	f := &Folder{team: newTeam(threads)}
	f.packSpan = func(i, thread int) { f.pack(f.team[thread], i) }
	f.foldPart = func(i, thread int) { f.part(f.team[thread], i/f.bands.count, i%f.bands.count) }
	return f
}

// Reset makes shard s's term the product of a and b over k in [bounds[s], bounds[s+1]),
// with the bits that Mul gives. It keeps copies of a and b.
func (f *Folder) Reset(a, b Matrix, bounds []int) {
	checkFactors(a, b)
	if !slices.IsSorted(bounds) || bounds[0] < 0 || bounds[len(bounds)-1] > a.Cols {
		panic(fmt.Sprintf("gemm: %v are no bounds of shards within %d", bounds, a.Cols))
	}
	k := f.team.begin()
	f.a.reset(a)
	f.firstSpan = append(f.firstSpan[:0], 0)
	for s := range len(bounds) - 1 {
		f.a.addSpans(bounds[s], bounds[s+1])
		f.firstSpan = append(f.firstSpan, len(f.a.spans))
	}
	f.a.allot(k)
	f.b, f.strips = b, k.strips(b.Cols)
	panels := f.strips.count * len(f.a.spans)
	f.panels = slices.Grow(f.panels[:0], panels)[:panels]
	f.packed = raw.Reuse(f.packed, b.Rows*roundUp(b.Cols, k.lanes))
	const copyWork = 16 // multiply-adds take as long as copying one number
	parallel.For(f.team.worth(copyWork*b.Rows*(a.Rows+b.Cols)), len(f.a.spans), f.packSpan)
}

func (f *Folder) pack(t *thread, i int) {
	f.a.pack(i, t)
	s := &f.a.spans[i]
	for strip := range f.strips.count {
		col, width := f.strips.piece(strip)
		buffer := f.packed[col*f.b.Rows+s.from*roundUp(width, t.lanes):]
		f.panels[strip*len(f.a.spans)+i] = t.packPanel(buffer, s, f.b, col, width)
	}
}

// Fold implements tensor.Folder.
func (f *Folder) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	if len(sum) == 0 || shards.Len() == 0 {
		return
	}
	cols := f.b.Cols
	if offset < 0 || offset+len(sum) > f.a.source.Rows*cols {
		panic(fmt.Sprintf("gemm: %d numbers from %d on are not all in a %dx%d product", len(sum), offset, f.a.source.Rows, cols))
	}
	f.sum, f.offset, f.shards, f.first = sum, offset, shards, first
	depth := f.b.Rows * shards.Len() / (len(f.firstSpan) - 1)
	threads := f.team.worth(len(sum) * depth)
	f.bands = bands(ceilDiv(offset+len(sum), cols)-offset/cols, f.strips, threads)
	parallel.For(threads, f.strips.count*f.bands.count, f.foldPart)
}

// part folds one band of one strip.
func (f *Folder) part(t *thread, strip, band int) {
	cols := f.b.Cols
	col, width := f.strips.piece(strip)
	row, rows := f.bands.piece(band)
	row += f.offset / cols
	at := row*cols + col - f.offset // of the part's corner in sum, which may begin and end inside a row
	if at+width <= 0 {
		row, rows, at = row+1, rows-1, at+cols
	}
	if at+(rows-1)*cols >= len(f.sum) {
		rows--
	}
	if rows <= 0 {
		return
	}

	stride := roundUp(width, t.lanes)
	t.sums, t.chains = raw.Reuse(t.sums, f.bands.size*f.strips.size), raw.Reuse(t.chains, f.bands.size*f.strips.size)
	sums := view{t.sums, stride}
	if width == stride && at >= 0 && at+(rows-1)*cols+width <= len(f.sum) {
		f.addShards(t, strip, row, rows, view{f.sum[at:], cols})
		return
	}
	// Kernels move whole vectors of whole rows, so a ragged part goes through a copy.
	eachRow := func(visit func(inSum, inCopy []float32)) {
		for r := range rows {
			begin := at + r*cols
			from, to := max(begin, 0), min(begin+width, len(f.sum))
			visit(f.sum[from:to], t.sums[r*stride+from-begin:])
		}
	}
	if !f.first {
		eachRow(func(inSum, inCopy []float32) { copy(inCopy, inSum) })
	}
	f.addShards(t, strip, row, rows, sums)
	eachRow(func(inSum, inCopy []float32) { copy(inSum, inCopy) })
}

// addShards adds the shards' terms to result. Between the first and the last,
// the running sum lies in the thread's own memory, whose rows do not collide in the cache.
func (f *Folder) addShards(t *thread, strip, row, rows int, result view) {
	panels := f.panels[strip*len(f.a.spans):]
	chains, sums := view{t.chains, panels[0].stride}, view{t.sums, panels[0].stride}
	tile, running := &t.tile, result
	if f.first {
		running = view{}
	}
	for shard := f.shards.From; shard < f.shards.To; shard++ {
		if shard == f.shards.To-1 {
			sums = result
		}
		tile.start, tile.add, tile.dst = zeros, view{}, chains
		for i, last := f.firstSpan[shard], f.firstSpan[shard+1]-1; i <= last; i++ {
			if i == last {
				tile.add, tile.dst = running, sums
			}
			t.multiply(&f.a.spans[i], row, rows, &panels[i])
			tile.start = chains
		}
		running = sums
	}
}
