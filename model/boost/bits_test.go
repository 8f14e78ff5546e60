package boost

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/tensor"
)

// planned returns a model at step 0 that follows the given plan.
func planned(b *booster, p plan) *booster {
	b.trainer = newTrainer(b, b.env.Data.Train)
	b.trainer.plan = p
	return b
}

// together runs one round on a new ring over loopback.
func together(t *testing.T, workers []*booster) {
	t.Helper()
	endpoints, members := make([]*allreduce.Endpoint, len(workers)), make([]allreduce.Member, len(workers))
	for i := range workers {
		endpoints[i] = must(allreduce.Listen("127.0.0.1:0", "a token that is long enough for a test"))
		defer func() { _ = endpoints[i].Close() }()
		members[i] = allreduce.Member{Address: endpoints[i].Addr(), Shards: shards*(i+1)/len(workers) - shards*i/len(workers)}
	}
	var group errgroup.Group
	for i, b := range workers {
		group.Go(func() error {
			ring, err := endpoints[i].Join(t.Context(), allreduce.Plan{Name: "test", Members: members, Rank: i, Timeout: time.Minute})
			if err != nil {
				return err
			}
			defer func() { _ = ring.Close() }()
			return b.next(t, ring)
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
}

func (b *booster) copyFrom(other *booster) {
	buffers := other.forest.tensors()
	for i := range buffers {
		buffers[i] = buffers[i].Clone()
	}
	must(b, b.UseBuffers(buffers))
}

var sampling = keys{"max_depth": 4, "subsample": 0.7, "colsample_bytree": 0.8}

func TestOneForestUnderEveryPlanAndRing(t *testing.T) {
	for name, p := range map[string]problem{
		"wide":                   generate(700, 3, 1000, append([]int{600, 0, 5, 9000}, make([]int, 30)...)...),
		"several chunks":         generate(chunkRows+999, 0, 1000, 0, 300),
		"fewer rows than shards": generate(5, 0, 10, 0, 3),
	} {
		d := p.dataset()
		want := start(d, 1, sampling).train(t, 3)
		for i, p := range []plan{{trees: 3, pairs: 100}, {trees: 2, pairs: 3}, {byColumns: true, trees: 3, pairs: 100}, {byColumns: true, trees: 1, pairs: 1}} {
			t.Run(fmt.Sprintf("%s %+v", name, p), func(t *testing.T) {
				// The ring changes at every round, and the first worker is never told to drop its caches.
				var workers []*booster
				for _, size := range []int{3, 8 - i%2*6, 1} {
					for len(workers) < size {
						workers = append(workers, planned(start(d, 1+(i+len(workers))%3, sampling), p))
						workers[len(workers)-1].copyFrom(workers[0])
					}
					together(t, workers[:size])
				}
				if got := workers[0]; got.digest() != want.digest() {
					t.Errorf("got %s, want %s", got.digest(), want.digest())
				}
			})
		}
	}
}

// Training routes rows by their bins, and prediction by their values.
func TestTrainingAndPredictionAgreeOnEveryRow(t *testing.T) {
	p := generate(20000, 0, 100000, 0, 0, 7, 700, 30000)
	for i, extreme := range []float32{inf, -inf, 3e38, -3e38, 1e-45, -1e-45, float32(math.Copysign(0, -1))} {
		for row := i; row < len(p.labels); row += 50 {
			p.row(row)[0], p.labels[row] = extreme, float64(i*i%5)
		}
	}
	b := start(p.dataset(), 2, sampling).train(t, 8)
	trained := slices.Clone(b.trainer.margins.values)
	must(b, b.trainer.rebuildMargins(t.Context(), &b.forest))
	if !slices.Equal(trained, b.trainer.margins.values) {
		t.Error("the margins of training are not those of the forest")
	}
	if gains := b.Importance(nil); slices.Contains(gains, 0) {
		t.Errorf("a column was never split on: %v", gains)
	}
}

type breakingRing struct {
	tensor.Summer
	countdown int
}

var errBroken = errors.New("the ring broke")

func (r *breakingRing) Sum(ctx context.Context, step int64, sum tensor.Vector, terms tensor.Terms) error {
	if r.countdown--; r.countdown == 0 {
		return errBroken
	}
	return r.Summer.Sum(ctx, step, sum, terms)
}

func TestAnAbortedRoundLeavesNoTrace(t *testing.T) {
	d := generate(300, 3, 50, 0, 4, 0).dataset()
	want := start(d, 1, sampling).train(t, 2)
	for _, byColumns := range []bool{false, true} {
		const sums = 1 + 2*4 // the loss, then each level of two groups of trees
		for n := 1; n <= sums+1; n++ {
			b := planned(start(d, 1, sampling), plan{byColumns: byColumns, trees: 2, pairs: 100}).train(t, 1)
			err := b.next(t, &breakingRing{allreduce.Alone(shards), n})
			if errors.Is(err, errBroken) != (n <= sums) {
				t.Fatalf("breaking sum %d of %d gave %v", n, sums, err)
			} else if err != nil {
				b.train(t, 1)
			}
			if b.digest() != want.digest() {
				t.Errorf("after sum %d failed: got %s, want %s", n, b.digest(), want.digest())
			}
		}
	}
}

func TestEvaluationFollowsARollback(t *testing.T) {
	d := generate(700, 3, 50, 0, 4).dataset()
	early, b := start(d, 1, nil).train(t, 1), start(d, 1, nil).train(t, 2)
	must(b.Evaluate(nil, d.Eval, []int{0, 5}, make([]float32, 6))) // now the rows know different numbers of trees
	wantNear(t, "margin", b.train(t, 1).results(), start(d, 1, nil).train(t, 3).results(), 0)
	b.copyFrom(early)
	wantNear(t, "margin", b.results(), early.results(), 0)
}
