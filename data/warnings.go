package data

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/tensor"
)

const (
	// The search for a column that gives the label away looks at a sample of rows: so many at least and at most,
	// and between these as many as have sampleCells.
	leastSample, mostSample, sampleCells = 30, 5000, 1 << 20
	// givenAway is the share of a guess's error that is left when a column gives the label away.
	givenAway = 0.005
	// namesShown bounds the names in one warning.
	namesShown = 10
)

// Warnings describes what looks wrong with the training rows, though it does not stop a job:
// constant columns, columns that give the label away, and rare classes.
func (d *Dataset) Warnings() []string {
	var warnings []string
	warn := func(names []string, format string) {
		if len(names) > namesShown {
			names = append(names[:namesShown], fmt.Sprintf("and %d more", len(names)-namesShown))
		}
		if len(names) > 0 {
			warnings = append(warnings, fmt.Sprintf(format, strings.Join(names, ", ")))
		}
	}
	if d.Schema.PixelScale == 0 { // an image's border is often blank
		warn(d.constantColumns(), "constant in the training rows, and so of no use: %s")
		warn(d.givingAway(), "the label can be told from one column alone: %s; if that is not known when predicting, list it under `ignore`")
	}
	warn(d.rareClasses(), "too rare to learn well: %s; add rows, merge classes, or set `class_weight: balanced`")
	return warnings
}

func (d *Dataset) constantColumns() (names []string) {
	for _, c := range d.Schema.Columns {
		// Whether a cell is missing can itself tell something.
		if c.Deviation == 0 && len(c.Categories) < 2 && (c.Missing == 0 || c.Missing == d.Train.Rows()) {
			names = append(names, fmt.Sprintf("column %q", c.Name))
		}
	}
	return names
}

// rareClasses have a tenth of the mean class's rows and fewer than 10, or a fiftieth.
func (d *Dataset) rareClasses() (names []string) {
	counts := d.Schema.ClassCounts
	for class, count := range counts {
		if share := float64(count*len(counts)) / float64(d.Train.Rows()); share < 0.02 || share < 0.1 && count < 10 {
			names = append(names, fmt.Sprintf("class %.60q (%d of %d rows)", d.Schema.Classes[class], count, d.Train.Rows()))
		}
	}
	return names
}

// givingAway compares two guesses at a row's label: that of its neighbour in a column's order, and that of a row at random.
func (d *Dataset) givingAway() (names []string) {
	columns, set := d.Schema.Columns, d.Train
	if len(columns) == 0 || !d.Schema.Task.supervised() || set.Rows() < leastSample {
		return nil
	}
	// A random order keeps a file that is sorted by its label from looking predictable among equal cells.
	size := min(set.Rows()-1, mostSample, max(sampleCells/len(columns), 10*leastSample)) // a full batch is not shuffled
	sample := NewPlan(set.Rows(), size, 1, 0, true).Shard(nil, 0, 0)
	byChance := 0.0
	for i := 1; i < len(sample); i++ {
		byChance += set.labelDistance(sample[i-1], sample[i]) / float64(len(sample)-1)
	}
	cells, sorted := tensor.Values[float32](set.inputs), make([]int, len(sample))
	for i, column := range columns {
		order := func(a, b int) int { return cmp.Compare(cells[a*len(columns)+i], cells[b*len(columns)+i]) }
		copy(sorted, sample)
		slices.SortStableFunc(sorted, order)
		pairs, errors := 0.0, 0.0
		for j := 1; j < len(sorted); j++ {
			if column.Kind != Category || order(sorted[j-1], sorted[j]) == 0 {
				pairs, errors = pairs+1, errors+set.labelDistance(sorted[j-1], sorted[j])
			}
		}
		if classes := len(d.Schema.Classes); column.Kind != Category && classes > 0 {
			errors -= float64(classes - 1) // where one class ends and the next begins
		}
		// With few rows outside the largest class, luck could do as well.
		if 2*pairs >= float64(len(sample)) && byChance*pairs >= leastSample/2 && errors <= givenAway*byChance*pairs && len(sample) > 5*len(d.Schema.Classes) {
			names = append(names, fmt.Sprintf("%q", column.Name))
		}
	}
	return names
}

// labelDistance is 1 between two classes, and the squared difference between two scaled quantities.
func (s *Set) labelDistance(a, b int) float64 {
	if s.schema.Task == Regression {
		targets := tensor.Values[float32](s.labels)
		return float64(targets[a]-targets[b]) * float64(targets[a]-targets[b])
	}
	if classes := tensor.Values[int32](s.labels); classes[a] != classes[b] {
		return 1
	}
	return 0
}
