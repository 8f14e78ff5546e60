package boost

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"
)

// oracle checks trees against the formulas, in float64 and on the raw rows.
type oracle struct {
	*testing.T
	problem
	b    *booster
	unit float64
	g, h []float64

	margins [][]float64 // for each row
	splits  int
}

func (o *oracle) setSlopes(before [][]float64, k int) {
	o.g, o.h = nil, nil
	for row, margins := range before {
		g, h := margins[0]-o.labels[row], 1.0
		if o.classes == 2 {
			p := 1 / (1 + math.Exp(-margins[0]))
			g, h = p-o.labels[row], p*(1-p)
		} else if o.classes > 2 {
			total := 0.0
			for _, margin := range margins {
				total += math.Exp(margin)
			}
			p := math.Exp(margins[k]) / total
			if g, h = p, 2*p*(1-p); int(o.labels[row]) == k {
				g--
			}
		}
		o.g, o.h = append(o.g, g), append(o.h, h)
	}
}

func (o *oracle) weigh(rows []int) (value, score, weight float64) {
	g := 0.0
	for _, row := range rows {
		g, weight = g+o.g[row], weight+o.h[row]
	}
	g = math.Copysign(max(math.Abs(g)-o.b.Alpha, 0), g)
	return -g / (weight + o.b.Lambda), g * g / (weight + o.b.Lambda), weight
}

func (o *oracle) divide(rows []int, column int, missingLeft bool, goesLeft func(float32) bool) (left, right []int, gain float64) {
	for _, row := range rows {
		if x := o.row(row)[column]; x != x && missingLeft || x == x && goesLeft(x) {
			left = append(left, row)
		} else {
			right = append(right, row)
		}
	}
	_, whole, _ := o.weigh(rows)
	_, leftScore, leftWeight := o.weigh(left)
	_, rightScore, rightWeight := o.weigh(right)
	if len(left) == 0 || len(right) == 0 || min(leftWeight, rightWeight) < o.b.MinChildWeight {
		return left, right, math.Inf(-1)
	}
	return left, right, leftScore + rightScore - whole
}

// bestGain tries every threshold and every set of categories, with missing values on either side.
func (o *oracle) bestGain(rows []int) (best float64) {
	for column, categories := range o.categories {
		try := func(goesLeft func(float32) bool) {
			for _, missingLeft := range []bool{false, true} {
				_, _, gain := o.divide(rows, column, missingLeft, goesLeft)
				best = max(best, gain)
			}
		}
		for set := range 1 << categories {
			try(func(x float32) bool { return categories > 0 && set>>int(x)&1 == 1 })
		}
		tried := map[float32]bool{}
		for _, row := range rows {
			if threshold := o.row(row)[column]; categories == 0 && threshold == threshold && !tried[threshold] {
				tried[threshold] = true
				try(func(x float32) bool { return x < threshold })
			}
		}
	}
	return best
}

func (o *oracle) check(node int32, rows []int, k, depth int) {
	f, best := &o.b.forest, o.bestGain(rows)
	column := int(f.feature[node])
	if column == leaf {
		want, _, _ := o.weigh(rows)
		got := float64(f.value[node]) * o.unit
		if !near(got, want*o.b.Eta, 1e-4) || depth < o.b.MaxDepth && best > o.b.Gamma+1e-3 {
			o.Errorf("leaf %d at depth %d has %v, not %v, or should be split for a gain of %v", node, depth, got, want*o.b.Eta, best)
		}
		for _, row := range rows {
			o.margins[row][k] += got
		}
		return
	}
	listed := f.listed[:f.listEnd[node]]
	if node > 0 {
		listed = listed[f.listEnd[node-1]:]
	}
	left, right, gain := o.divide(rows, column, f.missingLeft[node] == 1, func(x float32) bool {
		return o.categories[column] == 0 && x < f.value[node] || slices.Contains(listed, int32(x))
	})
	recorded := float64(f.gain[node]) * o.unit * o.unit
	if !near(gain, best, 1e-4) || !near(recorded, gain, 1e-4) || gain < o.b.Gamma || depth >= o.b.MaxDepth {
		o.Errorf("node %d at depth %d gains %v and records %v, and the best split gains %v", node, depth, gain, recorded, best)
	}
	o.splits++
	o.check(f.left[node], left, k, depth+1)
	o.check(f.left[node]+1, right, k, depth+1)
}

func TestSplitsAndLeavesAreThoseOfBruteForce(t *testing.T) {
	// Sorting finds the best set of categories only when there is no penalty and no least weight.
	plain := keys{"max_depth": 3, "lambda": 0, "min_child_weight": 0}
	for name, c := range map[string]struct {
		problem
		keys
	}{
		"regression":       {generate(300, 0, 20, 0, 0, 0), keys{"max_depth": 4}},
		"penalties":        {generate(300, 0, 20, 0, 0, 0), keys{"max_depth": 5, "lambda": 5, "alpha": 2, "gamma": 3, "min_child_weight": 11, "eta": 0.7}},
		"two classes":      {generate(300, 2, 20, 0, 0, 0, 0), keys{"max_depth": 4}},
		"four classes":     {generate(200, 4, 12, 0, 0, 0), keys{"max_depth": 3}},
		"two blocks":       {generate(150, 0, 6, make([]int, 21)...), keys{"max_depth": 3}},
		"categories":       {generate(300, 0, 9, 6, 5, 0), plain},
		"category classes": {generate(300, 2, 9, 5, 0, 4), plain},
	} {
		t.Run(name, func(t *testing.T) {
			d := c.dataset()
			o := &oracle{T: t, problem: c.problem, b: start(d, 1, c.keys), unit: 1}
			if c.classes == 0 {
				o.unit = d.Schema.LabelScale
			}
			o.margins = slices.Collect(slices.Chunk(o.b.results(), o.b.outputs))
			for round := range 3 {
				before := slices.Collect(slices.Chunk(o.b.results(), o.b.outputs))
				o.b.train(t, 1)
				for k := range o.b.outputs {
					o.setSlopes(before, k)
					o.check(o.b.forest.roots[round*o.b.outputs+k], allRows(len(c.labels)), k, 0)
				}
			}
			wantNear(t, "margin", o.b.results(), slices.Concat(o.margins...), 1e-5)
			if o.splits < 12 {
				t.Errorf("only %d splits were checked", o.splits)
			}
		})
	}
}

func wantNear(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d of %s, not %d", len(got), what, len(want))
	}
	for i := range want {
		if !near(got[i], want[i], tolerance) {
			t.Fatalf("%s %d is %v, not %v", what, i, got[i], want[i])
		}
	}
}

func TestMarginsAndImportanceAreXGBoosts(t *testing.T) {
	var golden struct {
		Rounds     int
		Categories []int
		Inputs     []*float32
		Cases      map[string]struct {
			Options                keys
			Labels, Margins, Gains []float64
		}
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/golden.json")), &golden); err != nil || len(golden.Cases) == 0 {
		t.Fatal("no cases: ", err)
	}
	p := problem{categories: golden.Categories}
	for _, x := range golden.Inputs {
		if x == nil {
			x = &nan
		}
		p.inputs = append(p.inputs, *x)
	}
	for name, c := range golden.Cases {
		t.Run(name, func(t *testing.T) {
			if p.labels, p.classes = c.Labels, 0; c.Options["loss"] != "mse" {
				p.classes = int(slices.Max(c.Labels)) + 1
			}
			b := start(p.dataset(), 1, c.Options).train(t, golden.Rounds)
			wantNear(t, "margin", b.results(), c.Margins, 1e-4)
			gains := b.Importance(nil)
			for i := range gains {
				gains[i] *= math.Pow(max(b.env.Schema.LabelScale, 1), 2)
			}
			wantNear(t, "gain", gains, c.Gains, 1e-3)
		})
	}
}
