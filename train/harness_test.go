package train

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/tensor"
)

// Every size here is awkward: 83 training rows, 29 for evaluation, prime widths.
const baseJob = `
seed: 7
data:
  train: {table: train.csv, label: kind, ignore: [side, price]}
  eval: {table: eval.csv, label: kind, ignore: [side, price]}
model:
  layers: [{dense: 37}, relu, {dense: 13}, tanh, {dense: 3}]
  loss: cross_entropy
optimizer: {name: adam, lr: 0.01}
batch: 19
epochs: 3
`

const trainRows, evalRows, stepsPerEpoch = 83, 29, 5

func predicting(label, ignored string) []string {
	source := "data.%s={table: %[1]s.csv, label: " + label + ", ignore: [" + ignored + "]}"
	return []string{fmt.Sprintf(source, "train"), fmt.Sprintf(source, "eval")}
}

// Changes to baseJob.
var (
	twoClasses = append(predicting("side", "kind, price"), "model.layers.4.dense=2")
	regression = append(predicting("price", "kind, side"), "model.layers.4.dense=1", "model.loss=mse")
	// overfitting has its lowest evaluation loss after some epochs, and then stops early.
	overfitting = []string{"optimizer.lr=0.03", "schedule={name: constant, warmup: 7}", "epochs=40", "early_stop={patience: 3}"}
)

// table returns rows of noisy labels. It uses integers alone, so it is the same on every processor.
func table(rows int, seed uint32) []byte {
	next := func(n int) int {
		seed = seed*1664525 + 1013904223
		return int(seed>>16) % n
	}
	var text strings.Builder
	text.WriteString("a,b,c,d,color,kind,side,price\n")
	for range rows {
		a, b, c, d, color := next(100), next(100), next(100), next(100), next(3)
		fmt.Fprintf(&text, "%d,%d.5,%d,%d,%s,k%d,s%d,%d\n", a, b, c, d, []string{"red", "green", "blue"}[color],
			(a+b+next(70))/90, (c+next(80))/90, 1000+7*a-3*d+50*color+next(40))
	}
	return []byte(text.String())
}

// fixture is a sealed job.
type fixture struct {
	testing.TB
	spec    *job.Spec
	cache   *data.Cache
	threads int
	adapt   func(*job.Parts) // if set, sees each worker's parts first
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFixture(t testing.TB, sets ...string) *fixture {
	return fixtureOf(t, evalRows, sets)
}

func fixtureOf(t testing.TB, evalRows int, sets []string) *fixture {
	dir := t.TempDir()
	for name, content := range map[string][]byte{"job.yaml": []byte(baseJob), "train.csv": table(trainRows, 1), "eval.csv": table(evalRows, 2)} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return seal(t, filepath.Join(dir, "job.yaml"), sets...)
}

// seal passes the spec through JSON, as it reaches a worker.
func seal(t testing.TB, path string, sets ...string) *fixture {
	cache := must(data.OpenCache(t.TempDir()))
	spec := must(must(job.Load(path, sets)).Seal(t.Context(), cache, ""))
	return &fixture{TB: t, spec: must(job.Unmarshal(spec.Marshal())), cache: cache, threads: 1}
}

// worker is a trainer and a host that records what it is told.
type worker struct {
	*Trainer
	wish        func() Wish
	progress    []Progress
	evaluations []Evaluation
	checkpoints []int64
	onStep      func()

	outcome Outcome
	err     error
}

func (w *worker) Wishes() Wish {
	if w.wish == nil {
		return 0
	}
	return w.wish()
}

func (w *worker) Stepped(p Progress) {
	w.progress = append(w.progress, p)
	if w.onStep != nil {
		w.onStep()
	}
}

func (w *worker) Evaluated(e Evaluation) { w.evaluations = append(w.evaluations, e) }
func (w *worker) Checkpoint()            { w.checkpoints = append(w.checkpoints, w.state.Step) }

func (w *worker) snapshot() []byte {
	b, _ := w.Snapshot(nil)
	return b
}

func (w *worker) restore(snapshot []byte) {
	state, _, err := checkpoint.Decode(snapshot)
	w.State().CopyFrom(must(state, err))
}

func (f *fixture) workers(n int) []*worker {
	workers := make([]*worker, n)
	for i := range workers {
		parts := must(job.Build(f.spec, f.cache, f.threads))
		f.Cleanup(func() { _ = parts.Close() })
		if f.adapt != nil {
			f.adapt(parts)
		}
		workers[i] = &worker{Trainer: must(New(parts))}
	}
	return workers
}

func (f *fixture) alone() tensor.Summer { return allreduce.Alone(f.spec.Shards) }

// try runs the workers as one ring over loopback, and leaves each one's result in it.
func (f *fixture) try(workers []*worker, stopAt int64) {
	f.Helper()
	if w := workers[0]; len(workers) == 1 {
		w.outcome, w.err = w.Run(f.Context(), f.alone(), w, stopAt)
		return
	}
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	endpoints, members := make([]*allreduce.Endpoint, len(workers)), make([]allreduce.Member, len(workers))
	for i := range workers {
		endpoints[i] = must(allreduce.Listen("127.0.0.1:0", "a token that is long enough for a test"))
		defer func() { _ = endpoints[i].Close() }()
		members[i] = allreduce.Member{Address: endpoints[i].Addr(), Shards: f.spec.Shards*(i+1)/len(workers) - f.spec.Shards*i/len(workers)}
	}
	var group errgroup.Group
	for i, w := range workers {
		group.Go(func() error {
			ring, err := endpoints[i].Join(ctx, allreduce.Plan{Name: "test", Members: members, Rank: i, Timeout: time.Minute})
			if err == nil {
				f.Cleanup(func() { _ = ring.Close() })
				w.outcome, w.err = w.Run(ctx, ring, w, stopAt)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		f.Fatal(err)
	}
}

// result is all that must be the same on any ring.
func (w *worker) result() string {
	_, info := w.Snapshot(nil)
	return fmt.Sprintf("step %d, digest %s, exports %s %+v", info.Step, info.Digest, info.Weights, w.outcome)
}

// run is try for a run that must succeed, with one result. It returns the first worker.
func (f *fixture) run(workers []*worker, stopAt int64) *worker {
	f.Helper()
	f.try(workers, stopAt)
	for i, w := range workers {
		if w.err != nil {
			f.Fatalf("worker %d: %v", i, w.err)
		}
		if w.result() != workers[0].result() {
			f.Fatalf("worker %d of %d ended with\n%s\nand the first with\n%s", i, len(workers), w.result(), workers[0].result())
		}
	}
	return workers[0]
}

// finish trains the whole job on n new workers.
func (f *fixture) finish(n int) *worker {
	f.Helper()
	return f.run(f.workers(n), -1)
}

func (f *fixture) wantSame(what string, got, want *worker) {
	f.Helper()
	if got.result() != want.result() {
		f.Errorf("%s:\n got %s\nwant %s", what, got.result(), want.result())
	}
}

func (w *worker) weights() []float32 { return w.learned.weights }
