package boost

import (
	"math/bits"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// compiled is a forest in the form that is quickest to walk.
type compiled struct {
	forks  []fork  // one for each node
	depths []uint8 // one for each tree
	sets   []categorySet
}

// fork sends a row to left or to left+1. A leaf sends every row back to itself.
type fork struct {
	feature, left int32
	threshold     float32
	missingRight  int32 // 0 or 1
	set           int32 // the place in sets, counting from 1, or 0 for a number
}

// filterBits is about how many bits a filter may have for each listed category, so that its size follows the model's.
const filterBits = 256

// categorySet holds the categories that go left.
type categorySet struct {
	filter     []uint64 // of their remainders; its length is a power of two
	exact      bool     // the filter has a bit for each category
	listed     []int32
	categories float32 // in the column
}

func newCategorySet(listed []int32, categories int) categorySet {
	words := 1 << bits.Len(uint(min(categories, filterBits*len(listed))/64))
	set := categorySet{filter: make([]uint64, words), exact: categories <= 64*words, listed: listed, categories: float32(categories)}
	for _, category := range listed {
		set.filter[int(category/64)%words] |= 1 << (category % 64)
	}
	return set
}

// right returns 1 if a stored value goes right, and 0 if it goes left.
func (s *categorySet) right(stored float32, missingRight int32) int32 {
	if !isCategory(stored, s.categories) {
		return missingRight
	}
	category := uint32(stored)
	maybe := int32(s.filter[int(category/64)&(len(s.filter)-1)] >> (category % 64) & 1)
	if !s.exact && maybe == 1 {
		_, found := slices.BinarySearch(s.listed, int32(category))
		return oneIf(!found)
	}
	return 1 - maybe
}

func isCategory(stored, categories float32) bool { return stored >= 0 && stored < categories } // false for NaN

// predict brings margins that hold the first known trees up to date. With none known, they may hold anything.
func (f *forest) predict(margins columns, set *data.Set, rows []int, known int) {
	if known == 0 {
		for k, base := range f.base {
			vec.Fill(margins.column(k), base)
		}
	}
	for from := 0; from < len(rows); from += walkers {
		to := min(from+walkers, len(rows))
		if stored := set.Stored(); stored.Type == tensor.Uint8 {
			walk(f, margins.slice(from, to), stored.Bytes, stored.Shape[1], rows[from:to], known)
		} else {
			walk(f, margins.slice(from, to), tensor.Values[float32](stored), stored.Shape[1], rows[from:to], known)
		}
	}
}

// walkers is how many rows descend a tree side by side, so that the processor need not wait for any one.
const walkers = 32

func walk[E uint8 | float32](f *forest, margins columns, stored []E, width int, rows []int, firstTree int) {
	var places [walkers]int32
	at, forks := places[:len(rows)], f.forks
	for tree := firstTree; tree < len(f.roots); tree++ {
		for i := range at {
			at[i] = f.roots[tree]
		}
		for range f.depths[tree] {
			for i, row := range rows {
				fork := &forks[at[i]]
				x := float32(stored[row*width+int(fork.feature)])
				if fork.set == 0 {
					at[i] = fork.left + (oneIf(x >= fork.threshold) | oneIf(x != x)&fork.missingRight)
				} else {
					at[i] = fork.left + f.sets[fork.set-1].right(x, fork.missingRight)
				}
			}
		}
		column := margins.column(tree % len(f.base))
		for i, node := range at {
			column[i] += f.value[node]
		}
	}
}
