package predict

import (
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/data"
)

func TestAGPTContinuesItsText(t *testing.T) {
	f := newFolder(t)
	m, _ := f.train(text, gpt)
	generate := func(s Sampling) string {
		var out strings.Builder
		must(0, m.Generate(t.Context(), &out, "the cat", s))
		return out.String()
	}
	if got, want := generate(Sampling{Length: 23}), "the cat sat on the mat\nthe cat"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	hot := generate(Sampling{Length: 40, Temperature: 5, Seed: 1})
	if hot != generate(Sampling{Length: 40, Temperature: 5, Seed: 1}) || hot == generate(Sampling{Length: 40, Temperature: 5, Seed: 2}) {
		t.Error("the seed does not decide the sample")
	}
	if rows := f.csv(m, data.Input{Path: f.write("new.txt", []byte(" the mat\n"))}); !slices.Equal(rows[0], []string{"prediction", "probability"}) || rows[1][0] != `\n` {
		t.Errorf("got %q", rows)
	}
	var unprompted strings.Builder
	if err := m.Generate(t.Context(), &unprompted, "", Sampling{Length: 9}); err != nil || unprompted.Len() != 9 {
		t.Errorf("an empty prompt gives %q, %v", unprompted.String(), err)
	}
	wantError(t, m.Generate(t.Context(), io.Discard, "a", Sampling{Temperature: math.NaN()}), "temperature")
	_, err := m.Picture(0)
	wantError(t, err, "the model gpt", "rbm")
}

func TestSamplesFollowTheSoftmax(t *testing.T) {
	const draws = 1000
	// At temperature 2 the odds are 1 : 0 : 3.
	logits, counts := []float32{0, -1e30, float32(2 * math.Log(3))}, make([]int, 3)
	for i := range draws {
		counts[sample(logits, 2, (float32(i)+0.5)/draws)]++
	}
	if !slices.Equal(counts, []int{250, 0, 750}) {
		t.Errorf("got %v", counts)
	}
	if got := sample(logits, 1e-320, 0); got != 2 {
		t.Errorf("a tiny temperature picked %d", got)
	}
}

func TestAnRBMPaints(t *testing.T) {
	m, _ := newFolder(t).train("{inputs: SET.idx}", rbm)
	if first := must(m.Picture(1)); first.Bounds().Empty() || !reflect.DeepEqual(first, must(m.Picture(1))) {
		t.Error("the picture is empty, or does not repeat")
	}
	wantError(t, m.Generate(t.Context(), io.Discard, "a", Sampling{}), "the model rbm", "gpt")
}
