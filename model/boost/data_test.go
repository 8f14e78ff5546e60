package boost

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

var unpenalized = keys{"lambda": 0, "min_child_weight": 0, "eta": 1}

func TestDegenerateData(t *testing.T) {
	for name, c := range map[string]struct {
		problem
		want []float64
	}{
		"one row":                {problem{[]int{0}, []float32{1}, []float64{7}, 0}, []float64{7}},
		"constant label":         {problem{[]int{0}, []float32{1, 2, 3}, []float64{7, 7, 7}, 0}, []float64{7, 7, 7}},
		"constant columns":       {problem{[]int{0, 1}, []float32{4, 0, 4, 0}, []float64{1, 3}, 0}, []float64{2, 2}},
		"all missing":            {problem{[]int{0, 2}, []float32{nan, nan, nan, nan}, []float64{1, 3}, 0}, []float64{2, 2}},
		"only missing tells":     {problem{[]int{0}, []float32{4, nan, 4}, []float64{1, 3, 1}, 0}, []float64{1, 3, 1}},
		"only no category tells": {problem{[]int{1}, []float32{0, nan, 0}, []float64{1, 3, 1}, 0}, []float64{1, 3, 1}},
		"infinities":             {problem{[]int{0}, []float32{-inf, nan, 0, inf}, []float64{1, 5, 2, 9}, 0}, []float64{1, 5, 2, 9}},
	} {
		t.Run(name, func(t *testing.T) {
			wantNear(t, "prediction", start(c.dataset(), 1, unpenalized).train(t, 3).results(), c.want, 1e-5)
		})
	}
}

// The rows are sorted, so most shards hold one class. One class has no rows. With no penalty, the hessians vanish.
func TestSeparableClassesStayFinite(t *testing.T) {
	for _, classes := range []int{2, 4} {
		p := problem{categories: []int{0}, classes: classes}
		for row := range 48 {
			p.inputs, p.labels = append(p.inputs, float32(row)), append(p.labels, float64(row*min(classes, 3)/48))
		}
		b := start(p.dataset(), 1, unpenalized).train(t, 150)
		for row, margins := range slices.Collect(slices.Chunk(b.results(), b.outputs)) {
			if classes == 2 {
				margins = []float64{0, margins[0]}
			}
			if top := slices.Max(margins); margins[int(p.labels[row])] != top || math.IsInf(top, 0) {
				t.Errorf("row %d of class %v has the margins %v", row, p.labels[row], margins)
			}
		}
	}
}

func TestValuesThatTrainingNeverMetFollowMostRows(t *testing.T) {
	for _, categories := range []int{0, 3} {
		for _, inputs := range [][]float32{{0, 0, 1}, {1, 1, 0}} {
			b := start(problem{[]int{categories}, inputs, []float64{1, 1, 4}, 0}.dataset(), 1, unpenalized).train(t, 1)
			fresh := problem{[]int{categories}, []float32{nan, float32(categories - 1)}[:1+categories/3], []float64{1, 1}[:1+categories/3], 0}
			b.env.Data = fresh.dataset()
			wantNear(t, "prediction", b.results(), fresh.labels, 1e-5)
		}
	}
}

func TestBytesAndSeveralTargets(t *testing.T) {
	const rows = 256
	inputs, targets := make([]uint8, 2*rows), make([]float32, 2*rows)
	for row := range rows {
		inputs[2*row], inputs[2*row+1] = uint8(row), uint8(row*37)
		targets[2*row], targets[2*row+1] = float32(row/64), -float32(inputs[2*row+1]/128)
	}
	schema := &data.Schema{Shape: []int{2}, Task: data.Regression, Targets: 2, LabelScale: 1, Bytes: true}
	set := must(data.NewSet(schema, tensor.Of("inputs", inputs, rows, 2), tensor.Of("labels", targets, rows, 2)))
	for _, maxBin := range []int{4, 256} {
		b := start(&data.Dataset{Schema: schema, Train: set, Eval: set}, 1, keys{"lambda": 0, "eta": 1, "max_bin": maxBin}).train(t, 1)
		for i, got := range b.results() {
			if !near(got, float64(targets[i]), 1e-5) {
				t.Fatalf("with %d bins, output %d is %v, not %v", maxBin, i, got, targets[i])
			}
		}
	}
}

func TestBinsHoldEqualShares(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	p := problem{categories: []int{0, 0}, labels: make([]float64, 2*sampleRows)}
	for row := range p.labels {
		p.inputs = append(p.inputs, float32(r.NormFloat64()*float64(row%2)), 0) // half are 0 or -0
	}
	unsampled := 1 - sampleOf(len(p.labels))[0]
	p.row(unsampled)[1] = 1
	b := start(p.dataset(), 1, keys{"max_bin": 33, "max_depth": 1}).train(t, 1)
	var counts [2][256]int
	for row := range p.labels {
		for lane := range counts {
			counts[lane][b.trainer.matrix.bins[row*lanes+lane]]++
		}
	}
	bins := slices.Sorted(slices.Values(counts[0][1:34]))
	if share := sampleRows / 32; bins[32] != sampleRows || bins[0] < share/3 || bins[31] > share*2 {
		t.Errorf("the zeros need a bin of their own, and the other bins about %d rows: %v", share, counts[0][:35])
	}
	if slices.Max(counts[1][:]) != len(p.labels)-1 {
		t.Errorf("a value that the sample missed has no bin of its own: %v", counts[1][:5])
	}
}

func TestSamplingTakesItsShare(t *testing.T) {
	const rows = 4000
	b := start(generate(rows, 0, 10, make([]int, 10)...).dataset(), 1, keys{"subsample": 0.25, "colsample_bytree": 0.3})
	var lastSkipped []bool
	for round := range 12 {
		s := b.train(t, 1).trainer.saplings[0]
		skipped, taken := make([]bool, rows), 0
		for row, cell := range s.slopes {
			skipped[row] = cell == 0
			taken += int(oneIf(cell != 0))
		}
		columns := slices.Compact(slices.Sorted(slices.Values(b.forest.feature[b.forest.roots[round]:])))[1:]
		if taken < 900 || taken > 1100 || slices.Equal(skipped, lastSkipped) || len(columns) != 3 {
			t.Errorf("round %d took %d rows and the columns %v", round, taken, columns)
		}
		lastSkipped = skipped
	}
	if unused := slices.DeleteFunc(b.Importance(nil), func(gain float64) bool { return gain > 0 }); len(unused) > 1 {
		t.Errorf("%d columns were never drawn", len(unused))
	}
}

func TestDamagedTreesAreRefusedOrHarmless(t *testing.T) {
	d := generate(100, 3, 10, 0, 5, 300).dataset()
	good, b := start(d, 1, keys{"max_depth": 2}).train(t, 2).forest, start(d, 1, nil)
	refused := 0
	try := func(which int, damaged tensor.Tensor) error {
		buffers := good.tensors()
		buffers[which] = damaged
		err := b.UseBuffers(buffers)
		if err == nil {
			b.Importance(nil)
			if slices.ContainsFunc(b.results(), math.IsNaN) {
				t.Errorf("a damaged %s gives NaN", damaged.Name)
			}
		} else if refused++; !strings.Contains(err.Error(), "damaged") {
			t.Errorf("the error does not name the cause: %v", err)
		}
		return err
	}
	for which, original := range good.tensors() {
		if short := original; which > 0 {
			if short.Bytes = short.Bytes[short.Type.Size():]; try(which, short) == nil {
				t.Errorf("a short %s was accepted", short.Name)
			}
		}
		for at := range len(original.Bytes) / 4 {
			for _, word := range []int32{-2, -1, 0, 1, 3, int32(at), 299, 300, math.MaxInt32, math.MinInt32, 0x7f800000} {
				damaged := original.Clone()
				damaged.Type = tensor.Int32
				tensor.Values[int32](damaged)[at], damaged.Type = word, original.Type
				_ = try(which, damaged)
			}
		}
	}
	if refused < 1000 {
		t.Errorf("only %d were refused", refused)
	}
}

func TestUnsuitableJobsAreRefused(t *testing.T) {
	for want, schema := range map[string]*data.Schema{
		"two classes or more": {Task: data.Classification, Classes: []string{"only"}},
		"loss: mse":           {Task: data.Classification, Classes: make([]string, maxOutputs+1)},
		"data.augment":        {Task: data.Regression, Targets: 1, Augment: &data.Augment{}},
	} {
		if _, err := defaults.Build(model.Env{Schema: schema}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALargeSpillIsMapped(t *testing.T) {
	var s spill
	t.Setenv("TMPDIR", t.TempDir())
	bytes := must(s.reset(spillAbove + 1))
	if bytes[spillAbove]++; s.mapped == nil || len(bytes) != spillAbove+1 || s.mapped[spillAbove] != 1 {
		t.Error("the spill is not a mapping of zeros")
	}
	t.Setenv("TMPDIR", t.TempDir()+"/absent")
	if _, err := s.reset(spillAbove + 1); err == nil || !strings.Contains(err.Error(), "TMPDIR") {
		t.Errorf("got %v, want an error that names the cure", err)
	}
}

func BenchmarkRound(b *testing.B) {
	for name, p := range map[string]problem{
		"tall":       generate(1<<20, 0, 1000, make([]int, 8)...),
		"wide":       generate(10000, 10, 1000, make([]int, 400)...),
		"categories": generate(1<<18, 3, 1000, 0, 0, 0, 0, 8, 50, 200, 1000),
	} {
		m, ring := start(p.dataset(), 1, nil).train(b, 5), allreduce.Alone(shards)
		b.Run(name+"/predict", func(b *testing.B) {
			rows, outputs := allRows(256), make([]float32, 256*m.outputs)
			m.env.Data.Eval = nil // so that nothing is remembered
			for b.Loop() {
				must(m.Evaluate(nil, m.env.Data.Train, rows, outputs))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(rows)*len(m.forest.roots)), "ns/row/tree")
		})
		b.Run(name+"/train", func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(m, m.next(b, ring))
			}
		})
	}
}
