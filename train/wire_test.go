package train

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/tensor"
)

func init() {
	for _, name := range []string{"many blocks", "convolution", "rbm, persistent"} {
		variants[name+", bf16"] = slices.Concat(variants[name], []string{"wire=bf16"})
	}
}

// precisionRing counts, over all sums, the float32 that are rounded and those that keep more bits.
type precisionRing struct {
	tensor.Summer
	rounded, finer int
}

func (r *precisionRing) Sum(ctx context.Context, step int64, sum tensor.Vector, terms tensor.Terms) error {
	err := r.Summer.Sum(ctx, step, sum, terms)
	r.rounded += sum.Rounded
	for _, x := range sum.Float32 {
		if math.Float32bits(x)<<16 != 0 {
			r.finer++
		}
	}
	return err
}

func TestOnlyTheGradientIsRounded(t *testing.T) {
	f := newFixture(t, variants["convolution, bf16"]...)
	w, ring := f.workers(1)[0], &precisionRing{Summer: f.alone()}
	must(w.Run(t.Context(), ring, w, 1))
	if ring.rounded != len(w.weights()) || ring.finer == 0 {
		t.Errorf("a step rounded %d values for %d weights, and left %d statistics finer", ring.rounded, len(w.weights()), ring.finer)
	}

	exact := newFixture(t, variants["convolution"]...)
	other := exact.run(exact.workers(1), 1)
	if w.progress[0].Loss != other.progress[0].Loss {
		t.Errorf("the first loss is %v, and %v in float32", w.progress[0].Loss, other.progress[0].Loss)
	}
	for i, buffer := range w.learned.buffers {
		if !slices.Equal(buffer.Bytes, other.learned.buffers[i].Bytes) {
			t.Errorf("after one step, %s is not as in float32", buffer.Name)
		}
	}

	must(w.Run(t.Context(), ring, w, -1))
	if want := int(f.spec.Steps) * len(w.weights()); ring.rounded != want {
		t.Errorf("the job and its evaluations rounded %d values, want %d", ring.rounded, want)
	}
}
