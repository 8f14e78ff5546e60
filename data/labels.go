package data

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/data/internal/table"
	"github.com/lockstep/lockstep/internal/option"
)

// numberClasses names the classes of the first set in order, and makes every set's labels indexes into them.
func numberClasses(sets []selection) ([]string, error) {
	train := sets[0]
	classes := fillGaps(sortNames(train.classes))
	if len(classes) < 2 {
		return nil, option.At("train", fmt.Errorf("every row of %s has the label %q, so there is nothing to learn: check which labels you named", train.labelFile, classes[0]))
	}
	for i, set := range sets {
		indexes := table.Match(set.classes, classes)
		if unseen := slices.Index(indexes, -1); unseen >= 0 {
			return nil, option.At(sourceKeys[i], fmt.Errorf("%s has the label %q, which no training row has: correct it, or train on some rows of that class", set.labelFile, set.classes[unseen]))
		}
		label, class := set.label, make([]float64, 1)
		set.classes, set.label = classes, func(row int) []float64 {
			class[0] = float64(indexes[int(label(row)[0])])
			return class
		}
	}
	return classes, nil
}

// sortNames returns the distinct names, by value if all are numbers, and otherwise by their bytes.
func sortNames(names []string) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	values := make(map[string]float64, len(names))
	for _, name := range names {
		value, err := strconv.ParseFloat(name, 64)
		if err != nil {
			return names
		}
		values[name] = value
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(values[a], values[b]) })
	return names
}

// fillGaps turns sorted classes that are most of 0..K-1 into all of them, so that
// a class which happens to be absent does not shift the others off their numbers.
func fillGaps(classes []string) []string {
	last := 0
	for _, class := range classes {
		number, err := strconv.Atoi(class)
		if err != nil || strconv.Itoa(number) != class {
			return classes
		}
		last = number
	}
	if classes[0] != "0" || last >= (3*len(classes)-1)/2 {
		return classes
	}
	filled := make([]string, last+1)
	for i := range filled {
		filled[i] = strconv.Itoa(i)
	}
	return filled
}

func (s *Schema) countClasses(train selection) {
	s.ClassCounts = make([]int, len(s.Classes))
	for row := range train.indexes {
		s.ClassCounts[int(train.label(row)[0])]++
	}
}

// fitLabels sets one mean and scale for all targets, so that their errors keep their proportions.
func (s *Schema) fitLabels(train selection) {
	var m moments
	for row := range train.indexes {
		for _, value := range train.label(row) {
			m.add(value)
		}
	}
	s.LabelMean, s.LabelScale = m.mean(), cmp.Or(m.deviation(), 1)
}

// moments gives the mean and deviation of some values, with the same bits on every processor.
// It sums distances from the first value, which loses nothing to a large offset and is exact for a constant.
type moments struct {
	count               int
	first, sum, squares float64
}

func (m *moments) add(value float64) {
	if m.count == 0 {
		m.first = value
	}
	distance := value - m.first
	m.count++
	m.sum += distance
	m.squares += float64(distance * distance)
}

func (m *moments) mean() float64 { return m.first + m.sum/float64(max(m.count, 1)) }

// deviation returns 0 for a spread so small that its inverse might overflow a float32.
func (m *moments) deviation() float64 {
	n := float64(max(m.count, 1))
	if deviation := math.Sqrt((m.squares - m.sum*m.sum/n) / n); deviation > 1e-36 {
		return deviation
	}
	return 0
}
