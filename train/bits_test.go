package train

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/tensor"
)

var variants = map[string][]string{
	"uneven shards":             nil,
	"batch smaller than shards": {"batch=3", "epochs=1", "optimizer={name: sgd, lr: 0.05, momentum: 0.9}"},
	"full batch, two classes":   slices.Concat(twoClasses, []string{"batch=full", "shards=11"}),
	"regression":                slices.Concat(regression, []string{"clip={norm: 0.5}", "schedule={name: cosine, warmup: 3}", "steps=13"}),
	"early stop":                overfitting,
	"several sums in a step":    {"optimizer=lbfgs", "batch=full", "epochs=12", "early_stop={patience: 4}"},
	"many blocks":               {"model.layers.0.dense=331", "model.layers.2.dense=257", "steps=6"},
}

func TestOneResultOnAnyRing(t *testing.T) {
	for name, sets := range variants {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, sets...)
			want := f.finish(1)
			for i, workers := range []int{2, 3, 5, 8, 1} {
				f.threads = 2 - i%2
				f.wantSame(fmt.Sprintf("%d workers of %d threads", workers, f.threads), f.finish(workers), want)
			}
			for _, level := range kernel.Available() {
				restore := kernel.Use(level)
				f.wantSame(fmt.Sprint(level), f.finish(1), want)
				restore()
			}
		})
	}
}

// failingRing breaks at one sum, and leaves rubbish in its result.
type failingRing struct {
	tensor.Summer
	countdown int
}

var errBroken = errors.New("the ring broke")

func (r *failingRing) Sum(ctx context.Context, step int64, sum tensor.Vector, terms tensor.Terms) error {
	if r.countdown--; r.countdown != 0 {
		return r.Summer.Sum(ctx, step, sum, terms)
	}
	for i := range sum.Float32 {
		sum.Float32[i] = float32(math.NaN())
	}
	for i := range sum.Int64 {
		sum.Int64[i] = 1
	}
	clear(sum.Float64)
	return errBroken
}

// history trains on one worker, and returns it and its snapshot at each step.
func (f *fixture) history() (*worker, [][]byte) {
	w := f.workers(1)[0]
	snapshots := [][]byte{w.snapshot()}
	w.onStep = func() { snapshots = append(snapshots, w.snapshot()) }
	f.run([]*worker{w}, -1)
	return w, snapshots
}

func TestAnAbortedStepLeavesNoTrace(t *testing.T) {
	for _, name := range []string{"early stop", "several sums in a step"} {
		t.Run(name, func(t *testing.T) { failEachSum(t, newFixture(t, variants[name]...)) })
	}
}

func failEachSum(t *testing.T, f *fixture) {
	want, snapshots := f.history()
	w, counter := f.workers(1)[0], &failingRing{Summer: f.alone()}
	must(w.Run(t.Context(), counter, w, -1))
	sums := -counter.countdown
	if sums <= len(want.progress)+len(want.evaluations) {
		t.Fatalf("only %d sums", sums)
	}
	for n := 1; n <= sums; n++ {
		w.Reset()
		if _, err := w.Run(t.Context(), &failingRing{f.alone(), n}, w, -1); err != errBroken { //nolint:errorlint // it must not be wrapped
			t.Fatalf("sum %d of %d failed, and Run returned %v", n, sums, err)
		}
		if !bytes.Equal(w.snapshot(), snapshots[w.State().Step]) {
			t.Fatalf("after sum %d failed, the state is not that of step %d", n, w.State().Step)
		}
		f.wantSame(fmt.Sprintf("after sum %d failed", n), f.run([]*worker{w}, -1), want)
	}
}

func TestRestoringAnyStepEndsAlike(t *testing.T) {
	for _, name := range []string{"early stop", "regression", "several sums in a step"} {
		t.Run(name, func(t *testing.T) { restoreEachStep(newFixture(t, variants[name]...)) })
	}
}

func restoreEachStep(f *fixture) {
	want, snapshots := f.history()
	used := f.workers(1) // always comes from a later step, as in a rollback
	for step, snapshot := range snapshots {
		fresh := f.workers(1)
		if step%7 == 0 {
			fresh = f.workers(3)
		}
		for _, ring := range [][]*worker{fresh, used} {
			for _, w := range ring {
				w.restore(snapshot)
			}
			f.wantSame(fmt.Sprintf("from step %d", step), f.run(ring, -1), want)
		}
	}
}

func TestALongerJobContinuesAFinishedOne(t *testing.T) {
	long := newFixture(t, overfitting...)
	want := long.finish(1)
	for steps := int64(1); steps <= want.State().Step; steps++ {
		short := *long
		spec := *long.spec
		short.spec, spec.Steps = &spec, steps
		next := long.workers(1)
		next[0].restore(short.finish(1).snapshot())
		long.wantSame(fmt.Sprintf("after a job of %d steps", steps), long.run(next, -1), want)
	}
}

func TestAnotherModelsStateIsRefused(t *testing.T) {
	f := newFixture(t)
	workers := f.workers(1)
	workers[0].restore(newFixture(t, "model.layers.0.dense=5").workers(1)[0].snapshot())
	f.try(workers, -1)
	wantModelError(t, workers[0].err, 0, false, "another model")
}
