package train

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func TestEmptyShardsAddNothing(t *testing.T) {
	sets := []string{"batch=3", "epochs=2", "optimizer={name: sgd, lr: 0.05}"}
	sparse := newFixture(t, sets...).finish(8)
	whole := newFixture(t, append(sets, "shards=1")...).finish(1)
	wantClose(t, "weights", sparse.weights(), whole.weights(), 1e-5)
	samples := sparse.progress[len(sparse.progress)-1].Samples
	if last := samples - sparse.progress[len(sparse.progress)-2].Samples; samples != 2*trainRows || last != trainRows%3 {
		t.Errorf("two epochs had %d samples, and the last step %d", samples, last)
	}
}

func wantClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	for i := range got {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			t.Fatalf("%s[%d] is %v, want %v", what, i, got[i], want[i])
		}
	}
}

// The oracle takes the batch's rows one at a time, and averages in float64.
func TestUnevenShardsGiveTheWholeBatchMean(t *testing.T) {
	f := newFixture(t, "optimizer={name: sgd, lr: 1}", "data.shuffle=false", "steps=1")
	start := f.workers(1)[0]
	const batch = 19
	mean, term, loss := make([]float64, len(start.weights())), make([]float32, len(start.weights())), 0.0
	for row := range batch {
		losses := make([]model.Loss, 1)
		folder := must(start.parts.Model.Gradient(start.weights(), model.Batch{Set: start.parts.Data.Train, Shards: [][]int{{row}}}, losses))
		folder.Fold(term, 0, tensor.Run{To: 1}, true)
		for i, g := range term {
			mean[i] += float64(g) / batch
		}
		loss += losses[0].Sum / batch
	}
	want := make([]float32, len(mean))
	for i, w := range start.weights() {
		want[i] = float32(float64(w) - mean[i])
	}
	for _, workers := range []int{1, 3} {
		got := f.finish(workers)
		wantClose(t, "weights", got.weights(), want, 1e-6)
		if math.Abs(got.outcome.Loss-loss) > 1e-6 {
			t.Errorf("the loss is %v, want %v", got.outcome.Loss, loss)
		}
	}
}

func TestTheLossFalls(t *testing.T) {
	w := newFixture(t, "batch=full", "epochs=40").finish(3)
	if first := w.progress[0].Loss; w.outcome.Loss > first/2 {
		t.Errorf("the loss went from %v to %v", first, w.outcome.Loss)
	}
}

func TestOneWorkersVoteBindsAll(t *testing.T) {
	f := newFixture(t, "checkpoint.every=4")
	workers := f.workers(3)
	workers[2].wish = func() Wish {
		return map[int64]Wish{2: WishCheckpoint, 11: WishStop | WishCheckpoint}[workers[2].State().Step]
	}
	if w := f.run(workers, -1); w.outcome.Kind != Stopped || w.State().Step != 12 {
		t.Errorf("ended with %s", w.result())
	}
	for _, w := range workers {
		if want := []int64{3, 4, 8}; !slices.Equal(w.checkpoints, want) {
			t.Errorf("checkpoints at %v, want %v", w.checkpoints, want)
		}
	}
	for _, stopAt := range []int64{13, 2} {
		if w := f.run(workers, stopAt); w.outcome.Kind != Paused || w.State().Step != 13 {
			t.Errorf("told to pause at %d, ended with %s", stopAt, w.result())
		}
	}
	workers[0].wish = func() Wish { return map[int64]Wish{14: WishStop}[workers[0].State().Step] }
	f.wantSame("a vote and a pause in the last step", f.run(workers, 15), f.finish(1))
}

func TestVotesRideBehindAMethodsOwnCounts(t *testing.T) {
	polls := 0
	var ring votingRing
	ring.join(allreduce.Alone(2), &worker{wish: func() Wish { polls++; return WishStop }})
	ring.openVote()
	for range 2 {
		sum := make([]int64, 2)
		err := ring.Sum(t.Context(), 0, tensor.Vector{Int64: sum}, tensor.Terms{Int64: [][]int64{{1, 2}, {10, 20}}})
		if err != nil || !slices.Equal(sum, []int64{11, 22}) || ring.votes != WishStop || polls != 1 {
			t.Errorf("sum %v, votes %v after %d polls, error %v", sum, ring.votes, polls, err)
		}
	}
}

func TestCancellingEndsTheRun(t *testing.T) {
	f := newFixture(t)
	w := f.workers(1)[0]
	ctx, cancel := context.WithCancel(t.Context())
	w.onStep = cancel
	if _, err := w.Run(ctx, f.alone(), w, -1); !errors.Is(err, context.Canceled) || w.State().Step != 1 {
		t.Errorf("ended at step %d with %v", w.State().Step, err)
	}
}

// faultyModel strikes in one step, on the worker that holds a given row.
type faultyModel struct {
	model.Model
	step   int64
	row    int
	strike func(tensor.Folder) (tensor.Folder, error)
}

func (m faultyModel) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	folder, err := m.Model.Gradient(weights, batch, losses)
	if batch.Step == m.step && slices.Contains(slices.Concat(batch.Shards...), m.row) {
		return m.strike(folder)
	}
	return folder, err
}

// faulty returns a job whose model strikes after 5 steps, when early stopping has a verdict to commit.
func faulty(t *testing.T, strike func(tensor.Folder) (tensor.Folder, error), sets ...string) *fixture {
	f := newFixture(t, append(sets, "data.shuffle=false", "early_stop={patience: 9}")...)
	f.adapt = func(p *job.Parts) { p.Model = faultyModel{p.Model, stepsPerEpoch, 9, strike} }
	return f
}

// poisoned makes one element of the gradient infinite, and leaves the loss finite.
type poisoned struct{ tensor.Folder }

func (p poisoned) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	p.Folder.Fold(sum, offset, shards, first)
	if offset == 0 {
		sum[len(sum)-1] = float32(math.Inf(1))
	}
}

func poison(folder tensor.Folder) (tensor.Folder, error) { return poisoned{folder}, nil }

func wantModelError(t *testing.T, err error, step int64, certain bool, text string) {
	t.Helper()
	var failure *ModelError
	if !errors.As(err, &failure) || failure.Step != step || failure.Certain != certain || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %#v (%[1]v), want a model error after %d steps, certain %v, with %q", err, step, certain, text)
	}
}

func TestANonfiniteGradientFailsAllAtOneStep(t *testing.T) {
	f := faulty(t, poison)
	want := f.run(f.workers(1), stepsPerEpoch).State().Digest()
	workers := f.workers(3)
	f.try(workers, -1)
	for _, w := range workers {
		wantModelError(t, w.err, stepsPerEpoch, true, "lr")
		if !errors.Is(w.err, optim.ErrNonfinite) || w.State().Digest() != want {
			t.Errorf("the state changed in a step that failed with %v", w.err)
		}
	}
}

func TestNonfiniteSkipSkipsThatStep(t *testing.T) {
	f := faulty(t, poison, "nonfinite=skip")
	w := f.finish(3)
	f.wantSame("on one worker", f.finish(1), w)
	for _, p := range w.progress {
		if p.Skipped != (p.Step == stepsPerEpoch+1) {
			t.Errorf("%+v", p)
		}
	}
	for _, part := range w.State().Tensors() {
		if part.Type == tensor.Float32 && !vec.AllFinite(tensor.Values[float32](part)) {
			t.Errorf("%s is not finite", part.Name)
		}
	}
}

func TestAJobThatSkipsEveryStepFails(t *testing.T) {
	for _, optimizer := range []string{"sgd", "lbfgs"} {
		f := newFixture(t, "nonfinite=skip", "steps=1", "data.shuffle=false", "batch=full", "optimizer={name: "+optimizer+"}")
		f.adapt = func(p *job.Parts) { p.Model = faultyModel{p.Model, 0, 0, poison} }
		workers := f.workers(1)
		f.try(workers, -1)
		wantModelError(t, workers[0].err, 1, true, "every step was skipped")
	}
}

func TestAnOverflowInTheLastUpdateIsNotExported(t *testing.T) {
	f := newFixture(t, "data.eval=null", "steps=1", "optimizer={name: sgd, lr: 1e30, weight_decay: 1e30}")
	workers := f.workers(1)
	f.try(workers, -1)
	var failure *ModelError
	if err := workers[0].err; !errors.As(err, &failure) || !failure.Certain || !errors.Is(err, optim.ErrNonfinite) {
		t.Errorf("ended with %v", err)
	}
}

func TestAModelsErrorOrPanicLeavesAWholeStep(t *testing.T) {
	for text, strike := range map[string]func(tensor.Folder) (tensor.Folder, error){
		"out of luck": func(tensor.Folder) (tensor.Folder, error) { return nil, errors.New("out of luck") },
		"panic: boom": func(tensor.Folder) (tensor.Folder, error) { panic("boom") },
	} {
		f := faulty(t, strike)
		workers := f.workers(1)
		want := f.run(workers, stepsPerEpoch).State().Digest()
		f.try(workers, -1)
		wantModelError(t, workers[0].err, stepsPerEpoch, false, text)
		if workers[0].State().Digest() != want {
			t.Errorf("%s: the state changed", text)
		}
	}
}

// tearing panics in the middle of an update.
type tearing struct{ *descent }

func (m tearing) advance(ctx context.Context, _ *tensor.State, batch model.Batch, ring tensor.Summer) (stepResult, error) {
	m.batch, m.ring = batch, ring
	m.weights[0] = must(m.Gradient(ctx, m.weights)).Gradient[0]
	panic("boom")
}

func TestAPanicInMidUpdateDiscardsTheState(t *testing.T) {
	f := newFixture(t)
	workers := f.workers(1)
	w := workers[0]
	want := w.State().Digest()
	f.run(workers, 2)
	w.method = tearing{w.method.(*descent)}
	f.try(workers, -1)
	wantModelError(t, w.err, 2, false, "boom")
	if w.State().Digest() != want {
		t.Error("half an update stayed in the state")
	}
}

func TestASteadyStepAllocatesNothing(t *testing.T) {
	f := newFixture(t, "data.eval=null", "epochs=1000")
	w, ring := f.workers(1)[0], f.alone()
	allocations := func(steps int64) float64 {
		return testing.AllocsPerRun(3, func() { must(w.Run(t.Context(), ring, Unwatched{}, w.State().Step+steps)) })
	}
	if short, long := allocations(2*stepsPerEpoch), allocations(200); long > short {
		t.Errorf("10 steps allocate %v times, and 200 steps %v times", short, long)
	}
}

// BenchmarkLoop has the smallest model, so it shows what a step costs beside its arithmetic.
func BenchmarkLoop(b *testing.B) {
	f := newFixture(b, "data.eval=null", "epochs=1e9", "batch=8", "model.layers=[{dense: 3}]")
	w := f.workers(1)[0]
	b.ReportAllocs()
	b.ResetTimer()
	must(w.Run(b.Context(), f.alone(), Unwatched{}, int64(b.N)))
}

func BenchmarkProbe(b *testing.B) {
	for b.Loop() {
		Probe()
	}
}
