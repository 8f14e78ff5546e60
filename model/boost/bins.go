package boost

import (
	"cmp"
	"math"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel/histogram"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

const (
	lanes = histogram.Lanes

	// sampleRows is the most rows that bin edges are taken from. It is part of the numerics version.
	sampleRows = 1 << 17

	// A categorical feature numbers its values with codes, and takes one lane for each laneCodes of them.
	// In each lane, bin 0 holds the rows whose code is in another lane, or that have none.
	laneCodes   = histogram.Bins - 1
	maxCodes    = lanes * laneCodes
	missingCode = 0
	noCode      = -1 // of a category too rare to get one
)

// layout says how a row becomes bins. It depends on the training rows and max_bin alone.
type layout struct {
	features []feature
	blocks   []block
	cells    int // in the histograms of all blocks

	anyCategories bool
}

// block is a run of features that share a histogram.
type block struct {
	from, to      int // features
	width         int // lanes in use
	offset, cells int // among the cells of all blocks
}

// feature is one column's place in its block, and its bins.
type feature struct {
	block, lane int

	// A number falls in the last bin whose edge is at or below its key.
	edges      []uint32
	missingBin bool // bin 0 holds the missing values, and nothing else

	categories []int32 // for each code; nil for a number
	codes      []int16 // for each category
}

func (f *feature) lanes() int { return max(ceilDiv(len(f.categories), laneCodes), 1) }

func (f *feature) bins() int {
	if f.categories != nil {
		return min(len(f.categories), laneCodes) + 1
	}
	return len(f.edges)
}

// place returns where a code is counted.
func (f *feature) place(code int) (lane, bin int) { return f.lane + code/laneCodes, code%laneCodes + 1 }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func newLayout(schema *data.Schema, set *data.Set, maxBin, threads int) *layout {
	l := &layout{features: make([]feature, schema.Features())}
	stored, sample := set.Stored(), sampleOf(set.Rows())
	buffers := make([][]uint32, threads)
	parallel.For(threads, ceilDiv(len(l.features), lanes), func(i, thread int) {
		if buffers[thread] == nil {
			buffers[thread] = make([]uint32, (lanes+1)*len(sample))
		}
		l.cut(schema, stored, sample, i*lanes, maxBin, buffers[thread])
	})
	for i := range l.features {
		f := &l.features[i]
		if i == 0 || l.blocks[len(l.blocks)-1].width+f.lanes() > lanes {
			l.blocks = append(l.blocks, block{from: i, offset: l.cells})
		}
		f.block = len(l.blocks) - 1
		b := &l.blocks[f.block]
		f.lane, b.to, b.width, b.cells = b.width, i+1, b.width+f.lanes(), max(b.cells, f.bins()*lanes)
		l.cells, l.anyCategories = b.offset+b.cells, l.anyCategories || f.categories != nil
	}
	return l
}

// sampleOf picks one row from each of equal stretches, at random so that periodic data is not missed.
func sampleOf(rows int) []int {
	sample, stream := make([]int, min(rows, sampleRows)), random.New(0, "boost.bins")
	for i := range sample {
		from, to := i*rows/len(sample), (i+1)*rows/len(sample)
		sample[i] = from + int(stream.Uint64(uint64(i))%uint64(to-from))
	}
	return sample
}

// cut finds the bins of up to `lanes` features, in one pass over the sample.
func (l *layout) cut(schema *data.Schema, stored tensor.Tensor, sample []int, first, maxBin int, keys []uint32) {
	features, n := l.features[first:min(first+lanes, len(l.features))], len(sample)
	isBytes := stored.Type == tensor.Uint8
	switch {
	case isBytes && maxBin == histogram.Bins:
		for i := range features {
			features[i].edges = byteKeys[:]
		}
		return
	case isBytes:
		gatherKeys(keys, stored.Bytes[first:], len(l.features), len(features), sample)
	default:
		gatherKeys(keys, tensor.Values[float32](stored)[first:], len(l.features), len(features), sample)
	}
	for i := range features {
		f := &features[i]
		if categoriesOf(schema, first+i) > 0 {
			f.numberCategories(&schema.Columns[first+i])
			continue
		}
		sorted := keys[i*n : (i+1)*n]
		radixSort(sorted, keys[lanes*n:])
		missing, _ := slices.BinarySearch(sorted, missingKey+1)
		if f.missingBin = !isBytes; f.missingBin {
			f.edges = []uint32{missingKey}
		}
		f.edges = append(f.edges, quantiles(sorted[missing:], min(maxBin, histogram.Bins-len(f.edges)), n < stored.Shape[0])...)
	}
}

func gatherKeys[E uint8 | float32](keys []uint32, stored []E, stride, width int, sample []int) {
	for i, row := range sample {
		for j, x := range stored[row*stride:][:width] {
			keys[j*len(sample)+i] = keyOf(float32(x))
		}
	}
}

// numberCategories gives codes to the most frequent categories.
func (f *feature) numberCategories(column *data.Column) {
	order := make([]int32, len(column.Categories))
	f.codes = make([]int16, len(order))
	for i := range order {
		order[i], f.codes[i] = int32(i), noCode
	}
	if column.Counts != nil {
		slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(column.Counts[b], column.Counts[a]) })
	}
	f.categories = []int32{missingCode: -1}
	for _, category := range order[:min(len(order), maxCodes-1)] {
		f.codes[category] = int16(len(f.categories))
		f.categories = append(f.categories, category)
	}
}

// quantiles returns the edges of at most so many bins: one for each distinct key if
// that is enough, and otherwise bins of about equal counts. The first edge is -Inf.
func quantiles(sorted []uint32, bins int, isSample bool) []uint32 {
	distinct := 0
	for i := range sorted {
		distinct += int(oneIf(i == 0 || sorted[i] != sorted[i-1]))
	}
	edges, binStart := []uint32{keyOf(float32(math.Inf(-1)))}, 0
	for from, to := 0, 0; from < len(sorted) && len(edges) < bins; from, distinct = to, distinct-1 {
		for to < len(sorted) && sorted[to] == sorted[from] {
			to++
		}
		share := ceilDiv(len(sorted)-binStart, bins-len(edges)+1)
		if from > 0 && (from-binStart >= share || to-from >= share || distinct <= bins-len(edges)) {
			edges, binStart = append(edges, sorted[from]), from
		}
	}
	// Spare bins catch what lies beyond the sample, such as a flag that is very rarely set.
	if isSample && len(sorted) > 0 && len(edges)+2 <= bins {
		if top := sorted[len(sorted)-1]; top < keyOf(math.MaxFloat32) {
			edges = append(edges, top+1)
		}
		edges = slices.Compact(slices.Insert(edges, 1, sorted[0]))
	}
	return edges
}

// A key is an integer that sorts as its number does, with missing values first.
const (
	missingKey uint32 = 0
	signBit           = 1 << 31
)

func keyOf(x float32) uint32 {
	bits := math.Float32bits(x)
	size, negative := bits&^signBit, uint32(int32(bits)>>31)
	key := signBit + (size ^ negative) - negative // so that -0 is 0
	return key & -uint32(oneIf(x == x))
}

func numberOf(key uint32) float32 {
	if key < signBit {
		return math.Float32frombits(signBit - key | signBit)
	}
	return math.Float32frombits(key - signBit)
}

var byteKeys = func() (keys [256]uint32) {
	for i := range keys {
		keys[i] = keyOf(float32(i))
	}
	return keys
}()

// radixSort is many times as fast as slices.Sort, which would take longer than the trees on a wide table.
func radixSort(keys, spare []uint32) {
	spare = spare[:len(keys)]
	for shift := 0; shift < 32; shift += 8 {
		var starts [256]int32
		for _, key := range keys {
			starts[uint8(key>>shift)]++
		}
		total := int32(0)
		for digit, count := range starts {
			starts[digit], total = total, total+count
		}
		for _, key := range keys {
			digit := uint8(key >> shift)
			spare[starts[digit]] = key
			starts[digit]++
		}
		keys, spare = spare, keys
	}
}
