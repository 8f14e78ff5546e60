package boost

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/histogram"
)

// split is a way to divide a node's rows.
type split struct {
	score       float32
	feature     int32
	left        int64 // the total of the rows that go left
	missingLeft bool
	bin         uint8 // a number's last bin on the left
	codes       uint8 // how many are listed
	listed      [maxListed]uint16
}

// beatenBy is a total order among features, so the winner does not depend on who searched which.
func (s *split) beatenBy(score float32, feature int32) bool {
	return score > s.score || score == s.score && feature < s.feature
}

// markLeft sets sides to 1 for each of the feature's lanes and bins that goes left, and to 0 for the others.
func (s *split) markLeft(sides [][histogram.Bins]uint8, f *feature) {
	clear(sides)
	missing := uint8(oneIf(s.missingLeft))
	if f.categories == nil {
		for bin := range int(s.bin) + 1 {
			sides[0][bin] = 1
		}
		if f.missingBin {
			sides[0][0] = missing
		}
		return
	}
	mark := func(code int, side uint8) {
		lane, bin := f.place(code)
		sides[lane-f.lane][bin] = side
	}
	mark(missingCode, missing)
	for _, code := range s.listed[:s.codes] {
		mark(int(code), 1)
	}
}

// search improves a thread's best split of a bud with those of one block.
func (t *trainer) search(b *bud, block *block, cells []int64, thread int) {
	if !b.canSplit(b.total) {
		return
	}
	rule, best := b.rule, &b.found[thread]
	rule.Total = b.total

	// Missing values are in the first bin, so a plain scan sends them left. A scan that omits them sends them right.
	var nothing, missing [lanes]int64
	anyNumber := false
	for i := block.from; i < block.to; i++ {
		switch f := &t.features[i]; {
		case !b.allowed[i]:
		case f.categories != nil:
			t.searchCategories(best, &rule, int32(i), cells, t.threads[thread])
		case f.missingBin:
			missing[f.lane] = cells[f.lane]
			fallthrough
		default:
			anyNumber = true
		}
	}
	if anyNumber {
		t.searchNumbers(best, &rule, b.allowed, block, cells, &nothing)
	}
	if missing != nothing {
		t.searchNumbers(best, &rule, b.allowed, block, cells, &missing)
	}
}

func (t *trainer) searchNumbers(best *split, rule *histogram.Rule, allowed []bool, block *block, cells []int64, omit *[lanes]int64) {
	var tops histogram.Best
	rule.Scan(&tops, cells, omit)
	var winner *feature
	for i := block.from; i < block.to; i++ {
		if f := &t.features[i]; best.beatenBy(tops.Score[f.lane], int32(i)) && allowed[i] && f.categories == nil {
			best.score, best.feature, winner = tops.Score[f.lane], int32(i), f
		}
	}
	if winner == nil {
		return
	}
	lane := winner.lane
	best.bin, best.codes, best.left = uint8(tops.Bin[lane]), 0, -omit[lane]
	for bin := range int(best.bin) + 1 {
		best.left += cells[bin*lanes+lane]
	}
	if best.missingLeft = omit[lane] == 0; !winner.missingBin || cells[lane] == 0 {
		best.missingLeft = heavier(best.left, rule.Total)
	}
}

// heavier reports whether a part outweighs the rest. Values that a node has not met follow most of its rows.
func heavier(part, total int64) bool { return histogram.Hessian(part) > histogram.Hessian(total-part) }

// searchCategories sorts the categories by the leaf value that each would get alone,
// and tries the runs at either end. Missing values count as a category.
func (t *trainer) searchCategories(best *split, rule *histogram.Rule, index int32, cells []int64, scratch *thread) {
	f := &t.features[index]
	cellOf := func(code uint16) int64 {
		lane, bin := f.place(int(code))
		return cells[bin*lanes+lane]
	}
	ranked := scratch.ranked[:0]
	for code := range uint16(len(f.categories)) {
		if cell := cellOf(code); cell != 0 {
			ratio := float32(histogram.Gradient(cell)) / max(float32(histogram.Hessian(cell))+rule.Lambda, 1)
			ranked = append(ranked, uint64(keyOf(ratio))<<16|uint64(code))
		}
	}
	scratch.ranked = ranked
	slices.Sort(ranked)

	top, topLeft, run := float32(histogram.NoScore), int64(0), ranked[:0]
	for _, fromEnd := range [2]bool{false, true} {
		left := int64(0)
		for n := 1; n <= min(len(ranked), t.MaxCatThreshold); n++ {
			taken, newest := ranked[:n], ranked[n-1]
			if fromEnd {
				taken, newest = ranked[len(ranked)-n:], ranked[len(ranked)-n]
			}
			left += cellOf(uint16(newest))
			// Of a split and its mirror image, list the lighter side: absent categories go right.
			if score := rule.Score(left); score > top || score == top && heavier(topLeft, rule.Total) {
				top, topLeft, run = score, left, taken
			}
		}
	}
	if !best.beatenBy(top, index) {
		return
	}
	*best = split{score: top, feature: index, left: topLeft, missingLeft: cellOf(missingCode) == 0 && heavier(topLeft, rule.Total)}
	for _, entry := range run {
		if code := uint16(entry); code == missingCode {
			best.missingLeft = true
		} else {
			best.listed[best.codes] = code
			best.codes++
		}
	}
}
