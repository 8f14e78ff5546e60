package data

import (
	"cmp"
	"context"
	"errors"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"
)

func TestHoldoutIsStratifiedAndFollowsItsSeed(t *testing.T) {
	labels := slices.Concat(make([]uint8, 80), slices.Repeat([]uint8{1}, 20), []uint8{2})
	numbers := make([]float32, len(labels))
	for i := range numbers {
		numbers[i] = float32(i)
	}
	spec := Spec{Train: idxSource(t, idxFile(0x0d, numbers, 101), idxFile(0x08, labels, 101)), Holdout: 0.25}
	d := load(t, spec, Classification)
	if got := classesOf(d.Eval); !slices.Equal(got, slices.Concat(make([]int32, 20), slices.Repeat([]int32{1}, 5))) {
		t.Errorf("held out the classes %v", got)
	}
	if both := slices.Sorted(slices.Values(append(inputsOf(d.Train), inputsOf(d.Eval)...))); !slices.Equal(both, numbers) {
		t.Errorf("the two sets hold the rows %v", both)
	}
	spec.SplitSeed++
	if slices.Equal(inputsOf(load(t, spec, Classification).Eval), inputsOf(d.Eval)) {
		t.Error("split_seed changes nothing")
	}
	spec.Holdout = 0.001
	_, err := newCache(t).Prepare(t.Context(), spec, Classification)
	wantError(t, err, "holdout: ", "leaves none")
}

func TestStatisticsComeFromTrainingRows(t *testing.T) {
	spec := tableSpec(t, "x,name,y\n"+numbered(40, "%[1]d,n%[1]d,%[1]d000\n"))
	spec.Train.Categorical, spec.Holdout = []string{"name"}, 0.25
	d := load(t, spec, Regression)
	if d.Schema.Width() != 1+30 {
		t.Errorf("30 training rows give %d categories", d.Schema.Width()-1)
	}
	inputs, targets := inputsOf(d.Train), make([]float32, 30)
	d.Train.Targets(targets, upTo(30))
	var xs, ys []float64
	for row, target := range targets {
		xs, ys = append(xs, float64(inputs[row*31])), append(ys, float64(target))
		x := d.Schema.Columns[0]
		if label, want := d.Schema.Unscale(target), 1000*(xs[row]*x.Deviation+x.Mean); math.Abs(label-want) > 0.01 {
			t.Errorf("row %d has the label %v, want %v", row, label, want)
		}
	}
	for _, values := range [][]float64{xs, ys} {
		if mean, deviation := stat.PopMeanStdDev(values, nil); math.Abs(mean) > 1e-6 || math.Abs(deviation-1) > 1e-6 {
			t.Errorf("mean %v, deviation %v", mean, deviation)
		}
	}
	if slices.Max(inputsOf(d.Eval)[1:31]) != 0 {
		t.Error("a category that training never saw is not all zeros")
	}
}

// The id is part of the run id, so it must be the same on every processor and in every release of a format version.
func TestTheExampleHasAFixedID(t *testing.T) {
	spec := Spec{Train: Source{Table: "data/digits.csv.gz", Label: "digit"}, Holdout: 0.2}
	spec.Resolve("../examples")
	if id := must(newCache(t).Prepare(t.Context(), spec, Classification)); id != "548451621702d24341e36af1b0d3d91edd446b8b89d9ff614d1d355c8c5daa4e" {
		t.Errorf("the id is %s", id)
	}
}

func TestPrepareReadsOnlyWhatChanged(t *testing.T) {
	cache, spec := newCache(t), tableSpec(t, "x,y\n1,a\n2,b\n")
	id := must(cache.Prepare(t.Context(), spec, Classification))
	entry, source := must(os.Stat(cache.entryPath(id))), must(os.Stat(spec.Train.Table))
	if must(cache.Prepare(t.Context(), spec, Classification)) != id || !os.SameFile(entry, must(os.Stat(cache.entryPath(id)))) {
		t.Error("unchanged data was prepared again")
	}
	check(t, os.WriteFile(spec.Train.Table, []byte("x,y\n1,a\n3,b\n"), 0o600))
	check(t, os.Chtimes(spec.Train.Table, source.ModTime(), source.ModTime()))
	if must(cache.Prepare(t.Context(), spec, Classification)) == id {
		t.Error("a change that kept the name, size and time went unnoticed")
	}
}

func TestADamagedEntryIsRefusedAndRebuilt(t *testing.T) {
	cache, spec := newCache(t), tableSpec(t, cleanTable)
	id := must(cache.Prepare(t.Context(), spec, Classification))
	path := cache.entryPath(id)
	sound := must(os.ReadFile(path))
	flipped := slices.Clone(sound)
	flipped[len(flipped)-1] ^= 1
	for name, damage := range map[string]func() error{
		"flipped":   func() error { return os.WriteFile(path, flipped, 0o600) },
		"truncated": func() error { return os.Truncate(path, 100) },
		"emptied":   func() error { return os.Truncate(path, 0) },
		"deleted":   func() error { return os.Remove(path) },
		"cleared":   func() error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		check(t, damage())
		_, err := cache.Open(id)
		wantError(t, err, "rebuild it")
		if must(cache.Prepare(t.Context(), spec, Classification)) != id || !slices.Equal(must(os.ReadFile(path)), sound) {
			t.Errorf("%s: not rebuilt", name)
		}
	}
}

// cancelAfter ends once it has been asked so many times.
type cancelAfter struct {
	context.Context
	left int
}

func (c *cancelAfter) Err() error {
	if c.left--; c.left < 0 {
		return context.Canceled
	}
	return nil
}

func TestPrepareCancelledAtAnyPointLeavesNothingWrong(t *testing.T) {
	spec := tableSpec(t, gzipped(cleanTable))
	want := must(newCache(t).Prepare(t.Context(), spec, Classification))
	for n := 0; ; n++ {
		cache := newCache(t)
		id, err := cache.Prepare(&cancelAfter{t.Context(), n}, spec, Classification)
		if n > 0 && id == want {
			return
		}
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("cancelled at check %d: id %q, error %v", n, id, err)
		}
		for _, file := range must(os.ReadDir(cache.dir)) {
			if name := file.Name(); name != want+entrySuffix && name != want+sumSuffix {
				t.Fatalf("cancelled at check %d: left %s", n, name)
			}
		}
	}
}

func TestSpecRefusals(t *testing.T) {
	table, arrays := Source{Table: "t", Label: "y"}, Source{Inputs: "x", Labels: "y"}
	for want, spec := range map[string]Spec{
		"train: name the data":       {},
		"needs `label`":              {Train: Source{Table: "t"}},
		"train.labels: ":             {Train: Source{Table: "t", Labels: "y"}},
		"goes with `table`":          {Train: Source{Inputs: "x", Label: "y"}},
		"eval: the model needs both": {Train: arrays, Eval: &Source{Inputs: "x"}},
		"holdout: give":              {Train: table, Eval: &table, Holdout: 0.1},
		"eval: must be of the ":      {Train: table, Eval: &arrays},
	} {
		wantError(t, cmp.Or(spec.Validate(), spec.suits(Classification)), want)
	}
}

func TestProgressEndsEachStageAtItsTotal(t *testing.T) {
	for _, spec := range []Spec{
		{Train: Source{Table: tableFile(t, writeOrders, 1e6), Label: "y"}},
		{Train: Source{Table: "testdata/table.parquet", Label: "y"}},
		imageSpec(t, 2, map[string]string{"a/1.png": plain(color.Black), "b/1.png": plain(color.White)}),
	} {
		cache, last := newCache(t), map[string]Progress{}
		cache.Progress = func(p Progress) { last[p.Stage] = p }
		must(cache.Prepare(t.Context(), spec, Classification))
		for _, stage := range []string{"checking", "reading", "storing"} {
			if p := last[stage]; p.Total == 0 || p.Done != p.Total {
				t.Errorf("%+v: %s ends at %+v", spec.Train, stage, p)
			}
		}
	}
}
