package train

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

// relay trains the job in legs that end at the given steps. Each is run by a new ring of another size, from the last one's snapshot.
func (f *fixture) relay(stops ...int64) *worker {
	var last *worker
	for leg, stop := range append(stops, -1) {
		ring := f.workers([]int{2, 3, 1}[leg%3])
		for _, w := range ring {
			if last != nil {
				w.restore(last.snapshot())
			}
		}
		if last = f.run(ring, stop); stop >= 0 && last.State().Step != stop {
			f.Fatalf("a leg ended at step %d, and not at %d: %+v", last.State().Step, stop, last.outcome)
		}
	}
	return last
}

func TestEveryOptimizerAndScheduleResumesAnywhereOnAnotherRing(t *testing.T) {
	const plain, noisy = "model.layers=[{dense: 4}, tanh, {dense: 3}]", "model.layers=[{dense: 4}, batch_norm, tanh, {dropout: 0.2}, {dense: 3}]"
	jobs := map[string][]string{}
	for _, entry := range optim.List() {
		jobs[entry.Name] = []string{noisy, "optimizer=" + entry.Name, "schedule={name: cosine, warmup: 3}"}
		if entry.Searches {
			jobs[entry.Name] = []string{noisy, "optimizer=" + entry.Name}
		}
	}
	// These need a second derivative, which batch norm does not give.
	jobs["newton"][0], jobs["newton_cg"][0] = plain, plain
	for _, entry := range optim.ListSchedules() {
		jobs["schedule "+entry.Name] = []string{noisy, "schedule={name: " + entry.Name + ", warmup: 3}"}
	}
	jobs["schedule step"] = append(jobs["schedule step"], "schedule.step_size=2")

	for name, sets := range jobs {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, append(sets, "epochs=2")...)
			// In the warm-up, at an epoch's end, and in the middle of the next.
			f.wantSame("in a relay", f.relay(2, stepsPerEpoch, stepsPerEpoch+2), f.finish(1))
		})
	}
}

// watchedModel tells of each batch that it is given.
type watchedModel struct {
	model.Model
	see func(model.Batch)
}

func (m watchedModel) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	m.see(batch)
	return m.Model.Gradient(weights, batch, losses)
}

func TestEachRowIsTrainedOnceAnEpochWhileTheRingChanges(t *testing.T) {
	const epochs, batchRows = 3, 19
	var mutex sync.Mutex
	var batches [epochs * stepsPerEpoch][]int
	f := newFixture(t)
	f.adapt = func(p *job.Parts) {
		p.Model = watchedModel{p.Model, func(b model.Batch) {
			mutex.Lock()
			defer mutex.Unlock()
			batches[b.Step] = append(batches[b.Step], slices.Concat(b.Shards...)...)
		}}
	}
	f.relay(1, 3, 5, 8, 12)

	orders := map[string]bool{}
	for epoch := range slices.Chunk(batches[:], stepsPerEpoch) {
		for i, rows := range epoch {
			if slices.Sort(rows); len(rows) != min(batchRows, trainRows-i*batchRows) {
				t.Errorf("batch %d of an epoch has %d rows", i, len(rows))
			}
		}
		orders[fmt.Sprint(epoch)] = true
		if rows := slices.Compact(slices.Sorted(slices.Values(slices.Concat(epoch...)))); len(rows) != trainRows {
			t.Errorf("an epoch has %d different rows", len(rows))
		}
	}
	if len(orders) != epochs {
		t.Errorf("%d epochs have %d orders", epochs, len(orders))
	}
}
