package simulation

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/worker"
)

// defaultSeeds features each kind of fault twice.
const defaultSeeds = 52

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed that TestSeeds runs")
	seedCount = flag.Uint64("seeds", defaultSeeds, "how many seeds TestSeeds runs")
)

// What a run may come to, counted beside the faults.
const (
	failedOver = "(failover)"
	rolledBack = "(rollback)"
	preempted  = "(preemption)"
	endedEarly = "(early stop)"
	pastLimit  = "(flip that replicas cannot see)"
)

// runSeed returns the kinds of fault that struck, beside what simulate does.
func runSeed(t *testing.T, seed uint64, plantedBug func(*process, worker.Moment)) (struck, findings []string, trace string) {
	random := rand.New(rand.NewPCG(seed, 0))
	shards := pick(random, 2, 3, 4, 4, 8)
	l := layout{
		coordinatorCount: pick(random, 1, 2, 2, 3), workerCount: pick(random, 1, 2, 2, 3, 3, 4), plantedBug: plantedBug,
		latency:   pick(random, 100*time.Microsecond, time.Millisecond, 10*time.Millisecond),
		shardTime: 500 * time.Millisecond / time.Duration(shards),
	}
	sets := []string{
		fmt.Sprint("seed=", seed), fmt.Sprint("shards=", shards), fmt.Sprint("steps=", 8+random.IntN(32)),
		fmt.Sprint("workers.min=", min(pick(random, 1, 1, 2, 3), shards, l.workerCount)),
		fmt.Sprint("checkpoint.keep=", pick(random, 1, 3)),
		"checkpoint.every=" + pick(random, "4", "7", "15", "2s", "1h"),
		"optimizer=" + pick(random, "{name: adam, lr: 0.05}", "{name: momentum, lr: 0.2}", "{name: rmsprop, lr: 0.02}", "{name: lbfgs}"),
		"early_stop=" + pick(random, "null", "null", "{patience: 2}"),
	}
	if slices.Contains(sets, "optimizer={name: lbfgs}") {
		sets = append(sets, "batch=full")
	}
	findings, trace = simulate(t, l, func(c *cluster) {
		c.tracef("%d coordinators, %d workers, latency %s, job %q", l.coordinatorCount, l.workerCount, l.latency, sets)
		s := &storm{cluster: c, random: random, hosts: l.workerCount, job: c.submit(sets...), sets: sets}
		for range pick(random, 0, 0, 1, 2) {
			s.addJob()
		}
		struck = s.rage(faults[seed%uint64(len(faults))])
	})
	return struck, findings, trace
}

func (s *storm) ended() bool {
	return s.job.ended.Load() && !slices.ContainsFunc(s.others, func(j *watched) bool { return !j.ended.Load() })
}

// rage lets faults strike, lifts them all, and requires the jobs to finish.
func (s *storm) rage(featured fault) (struck []string) {
	// Few kinds at a time meet each other more often than all would.
	kinds := make([]fault, 2+s.random.IntN(7))
	for i := range kinds {
		kinds[i] = pick(s.random, faults...)
	}
	var aimed []func()
	for i := range 5 + s.random.IntN(10) {
		time.Sleep(s.span() / 3)
		if s.ended() {
			break
		}
		f := pick(s.random, kinds...)
		if i%2 == 0 {
			f = featured
		}
		s.tracef("FAULT: %s", f.kind)
		if touched := f.strike(s); touched != nil {
			aimed = append(aimed, func() {
				if touched() {
					struck = append(struck, f.kind)
				}
			})
		}
	}
	s.lasting.Wait()
	s.tracef("no more faults, but for the traps that are set")
	// As a supervisor and the job's owner would. Hosts that joined later stay as they are.
	s.within(patience, "the job to end", func() bool {
		for _, name := range s.coordinators {
			s.revive(name)
		}
		for i := range s.workerCount {
			s.revive(workerName(i))
		}
		if s.judge.record(s.job.name).PauseAt != nil {
			_, _ = s.client.Resume(s.ctx, s.job.name)
		}
		return s.ended()
	})
	for _, j := range s.others {
		j.finish()
	}
	result := s.job.finish()

	for _, count := range aimed {
		count()
	}
	for outcome, happened := range map[string]bool{
		failedOver: s.ledger.leader() != nil && s.ledger.leader().name != "c1",
		preempted:  slices.ContainsFunc(s.job.rings(), func(r *pb.RingEvent) bool { return r.Reason == "preempt" }),
		rolledBack: s.judge.rolledBack, endedEarly: result.Reason != nil, pastLimit: s.judge.pastLimit,
	} {
		if happened {
			struck = append(struck, outcome)
		}
	}
	return struck
}

func TestSeeds(t *testing.T) {
	var mu sync.Mutex
	counts := map[string]int{failedOver: 0, rolledBack: 0, preempted: 0}
	for _, f := range faults {
		counts[f.kind] = 0
	}
	t.Cleanup(func() {
		for _, kind := range slices.Sorted(maps.Keys(counts)) {
			t.Logf("%6d %s", counts[kind], kind)
			if counts[kind] == 0 && *seedCount >= defaultSeeds {
				t.Errorf("no seed came to %q", kind)
			}
		}
	})
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			struck, findings, trace := runSeed(t, seed, nil)
			if len(findings) > 0 {
				t.Errorf("%s\nseed %d: %s\nreplay: go test ./e2e/simulation -run TestSeeds -seed %[2]d -seeds 1 -count 20 -failfast", trace, seed, summary(findings))
			}
			mu.Lock()
			defer mu.Unlock()
			for _, kind := range struck {
				counts[kind]++
			}
		})
	}
}

// staleSlots is a healing bug: a worker that copies a state keeps the optimizer's slots that it had.
func staleSlots() func(*process, worker.Moment) {
	var before sync.Map
	return func(p *process, m worker.Moment) {
		healed := m.Step == m.Ring.Step && m.Step != p.step.Load()
		for _, t := range m.State.Tensors() {
			if !strings.HasPrefix(t.Name, "optim") {
				continue
			}
			if stale, _ := before.LoadOrStore(p.id+t.Name, tensor.New(t.Info)); healed {
				copy(t.Bytes, stale.(tensor.Tensor).Bytes)
			}
			before.Store(p.id+t.Name, t.Clone())
		}
	}
}

func TestSeedsCatchAPlantedHealingBug(t *testing.T) {
	t.Parallel()
	for seed := range uint64(defaultSeeds) {
		_, findings, _ := runSeed(t, seed, staleSlots())
		if slices.ContainsFunc(findings, func(f string) bool { return strings.Contains(f, "diverged from the one-worker history") }) {
			t.Logf("seed %d: %s", seed, findings[0])
			return
		}
	}
	t.Error("no seed caught it")
}
