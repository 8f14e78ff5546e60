package data

import (
	"fmt"
	"slices"
	"testing"
)

// pixelTable has two images of 2 channels of 3 by 4 pixels, numbered from 1.
func pixelTable(tb testing.TB) Spec {
	row := numbered(25, "%d,")[len("0,"):]
	spec := tableSpec(tb, numbered(24, "p%d,")+"y\n"+row+"a\n"+row+"b\n")
	spec.Train.Shape = []int{2, 3, 4}
	return spec
}

func TestAugmentDrawsEveryFlipAndCropAndNothingElse(t *testing.T) {
	spec := pixelTable(t)
	spec.Augment = &Augment{Flip: true, Crop: 1}
	set := load(t, spec, Classification).Train
	want := map[string]bool{}
	for variant := range 18 {
		image := make([]float32, 24)
		for i := range image {
			y, x := i/4%3+variant%3-1, i%4+variant/3%3-1
			if variant >= 9 {
				x = 3 - x
			}
			if y >= 0 && y < 3 && x >= 0 && x < 4 {
				image[i] = float32(i/12*12+y*4+x+1) / 24
			}
		}
		want[fmt.Sprint(image)] = true
		if variant == 4 { // nothing is done
			wantEqual(t, "for evaluation", inputsOf(set)[:24], image)
		}
	}
	got, both, alone := map[string]bool{}, make([]float32, 48), make([]float32, 24)
	otherRow, otherSeed := false, false
	for step := range int64(200) {
		set.TrainingInputs(both, []int{0, 1}, 7, step)
		set.TrainingInputs(alone, []int{1}, 7, step)
		wantEqual(t, "a row by itself", alone, both[24:])
		got[fmt.Sprint(alone)] = true
		set.TrainingInputs(alone, []int{1}, 8, step)
		otherRow, otherSeed = otherRow || !slices.Equal(both[:24], both[24:]), otherSeed || !slices.Equal(alone, both[24:])
	}
	wantEqual(t, "variants", got, want)
	wantEqual(t, "the row and the seed matter", otherRow && otherSeed, true)
	wantEqual(t, "allocations", testing.AllocsPerRun(5, func() { set.TrainingInputs(alone, []int{1}, 7, 0) }), 0)
}

func TestAugmentIsPartOfTheID(t *testing.T) {
	spec, cache, ids := pixelTable(t), newCache(t), map[string]bool{}
	for _, spec.Augment = range []*Augment{nil, {}, {Flip: true}, {Crop: 1}} {
		ids[must(cache.Prepare(t.Context(), spec, Classification))] = true
	}
	wantEqual(t, "different ids", len(ids), 3)
}

func TestShapeAndAugmentRefusals(t *testing.T) {
	spec := pixelTable(t)
	spec.Augment = &Augment{Crop: 3}
	wantRefusal(t, spec, Classification, "augment: ", "is the padding")
	spec.Train.Shape = nil
	wantRefusal(t, spec, Classification, "augment: ", "give `shape`")
	spec.Train.Shape = []int{5, 5}
	wantRefusal(t, spec, Classification, "train.shape: ", "25 pixels", "24 columns")
	spec.Train.Categorical = []string{"p3"}
	wantRefusal(t, spec, Classification, "train.shape: ", `"p3"`)
}
