package simulation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/client"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/worker"
)

// trainsIn reports whether a worker's moment is a step of the job.
func (j *watched) trainsIn(m worker.Moment) bool {
	return m.Phase == worker.Compute && m.Ring.Lineage == j.c.judge.record(j.name).Lineage
}

// awaitNote returns once the job's status says something.
func (j *watched) awaitNote(limit time.Duration, phrase string) {
	j.c.within(limit, fmt.Sprintf("%s to say %q", j.name, phrase), func() bool { return strings.Contains(j.notes(), phrase) })
}

// finishWhole requires that no step was lost.
func (j *watched) finishWhole() {
	j.c.require(j.finish().StepsRedone == 0, "%s lost steps: %v", j.name, j.result)
}

func TestJobsOfOnePriorityShareEvenly(t *testing.T) {
	scenario(t, 2, 6, func(c *cluster) {
		first := c.submit("name=first", "steps=60", "shards=6", noCheckpoints)
		first.awaitRing(time.Second, 6)
		small := c.submit("name=small", "steps=5", "seed=2", "workers.max=1")
		first.awaitRing(time.Second, 5)
		small.awaitRing(time.Second, 1)
		second := c.submit("name=second", "steps=80", "seed=3", "shards=6")
		small.finishWhole()
		first.awaitRing(time.Second, 3)
		second.awaitRing(time.Second, 3)

		rings := len(first.rings()) + len(second.rings())
		c.process("c1").terminate()
		c.awaitLeader(time.Second, "c2")
		c.require(!first.ended.Load() && len(first.rings())+len(second.rings()) == rings, "a new leader moved workers: %v and %v", first.rings(), second.rings())
		first.finishWhole()
		second.awaitRing(time.Second, 6)
		second.finishWhole()
	})
}

func TestJobThatCannotHaveItsMinimumHoldsNoWorker(t *testing.T) {
	scenario(t, 1, 3, func(c *cluster) {
		big := c.submit("name=big", "steps=30", "workers.min=4", "priority=9")
		big.awaitNote(time.Second, "3 workers are ready, and the job needs 4")
		small := c.submit("name=small", "steps=40", "seed=2", "workers.min=2", noCheckpoints)
		small.awaitRing(time.Second, 3)
		big.awaitNote(time.Second, "the cluster has only 3 that can run it")
		later := c.submit("name=later", "steps=5", "seed=3", "workers.min=2")
		later.awaitNote(time.Second, "queued for 2 workers (workers.min), behind jobs that were submitted earlier")

		c.startWorker("w4")
		big.awaitRing(time.Second, 4)
		small.awaitNote(time.Second, "behind jobs of a higher priority")
		for _, j := range []*watched{big, small, later} {
			j.finishWhole()
		}
	})
}

func TestHigherPriorityTakesItsWorkersWithinASecond(t *testing.T) {
	for name, slowness := range map[string]int64{"quick steps": 1, "steps of 0.7 s": 14} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 1, 4, func(c *cluster) {
				for i := range 4 {
					c.process(workerName(i)).slowness.Store(slowness)
				}
				low := c.submit("name=low", "steps=12", noCheckpoints)
				c.awaitStep("w1", 5)
				spec, began := c.seal("name=high", "steps=5", "seed=2", "priority=1"), time.Now()
				high := c.submitAs(client.Submission{Spec: spec})
				high.awaitRing(2*time.Second, 4)
				formed := seen(high, func(e *pb.Event) *pb.Event { return e })
				took := formed[slices.IndexFunc(formed, func(e *pb.Event) bool { return len(e.GetRing().GetWorkers()) == 4 })].Time.AsTime().Sub(began)
				c.Logf("it took %s", took)
				c.require(took < time.Second && len(high.rings()) == 1, "it took %s, and the rings %v", took, high.rings())
				saved := low.checkpoints()
				c.require(len(saved) == 1 && saved[0].Step >= 5 && low.status().State == "waiting", "the other job saved %v, and is %v", saved, low.status())

				high.finishWhole()
				result := low.finish()
				// A step that would keep the other job waiting is cut short.
				c.require(low.ring().Step == saved[0].Step && result.StepsRedone <= min(1, slowness-1), "rings: %v; result: %v", low.rings(), result)
			})
		})
	}
}

func TestChangingPriorityAndWorkersLosesNoWork(t *testing.T) {
	scenario(t, 1, 4, func(c *cluster) {
		a := c.submit("name=a", "steps=60", noCheckpoints)
		b := c.submit("name=b", "steps=40", "seed=2", noCheckpoints)
		c.awaitStep("w1", 5)
		c.submit("name=a", "steps=60", noCheckpoints, "priority=1", "workers.max=3")
		c.require(a.awaitRing(time.Second, 3).Step >= 5 && b.awaitRing(time.Second, 1).Reason == "preempt", "rings: %v and %v", a.rings(), b.rings())
		c.submit("name=a", "steps=60", noCheckpoints, "priority=-1", "workers.max=3")
		b.awaitRing(time.Second, 4)
		c.require(a.status().Priority == -1, "status: %v", a.status())
		b.finishWhole()
		c.require(a.finish().StepsRun == 60 && a.result.StepsRedone == 0, "result: %v", a.result)
	})
}

func TestBadStoreHoldsUpAHigherPriorityOnlySoLong(t *testing.T) {
	for name, bad := range map[string]struct {
		outage func(*faultyStore) *outage
		limit  time.Duration
	}{
		"failing": {func(s *faultyStore) *outage { return &s.down }, 10 * time.Second},
		"hanging": {func(s *faultyStore) *outage { return &s.hung }, 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 1, 2, func(c *cluster) {
				low := c.submit("name=low", "steps=40")
				high := c.submitAs(client.Submission{Spec: c.seal("name=high", "steps=10", "seed=2", "priority=1"), PauseAt: new(int64(0))})
				c.awaitStep("w1", 25)
				outage := bad.outage(c.disk)
				outage.begin()
				_, err := c.client.Resume(c.ctx, high.name)
				c.must(err)
				time.Sleep(bad.limit - time.Second)
				c.require(outage.struck() && high.ring() == nil, "the state was given up at once")
				high.awaitRing(2*time.Second, 2)
				c.require(low.warnings("job high has waited", "the steps after 20") == 1, "no warning says that steps are lost")
				outage.lift()
				high.finishWhole()
				c.require(low.finish().StepsRedone >= 5 && low.ring().Step == 20, "result: %v", low.result)
			})
		})
	}
}

// poison makes a job kill each worker that reaches its third step.
func (j *watched) poison(after func(*process)) {
	j.c.setTrap(func(p *process, m worker.Moment) bool {
		if j.trainsIn(m) && m.Step == 3 {
			p.kill()
			after(p)
		}
		return false
	})
}

func TestJobThatKillsItsWorkersRestsAndHarmsNoOther(t *testing.T) {
	scenario(t, 1, 4, func(c *cluster) {
		good := c.submit("name=good", "steps=400", noCheckpoints)
		bad := c.submit("name=bad", "seed=2")
		bad.poison(func(p *process) { time.AfterFunc(time.Second, func() { c.startWorker(p.name) }) })
		c.within(patience, "the job to rest", func() bool { return bad.warnings("died 8 times", "no more for 10s") == 1 })
		good.awaitRing(5*time.Second, 4)
		good.finishWhole()
		c.within(patience, "it to try idle workers", func() bool { return bad.warnings("died 9 times", "no more for 20s") == 1 })
		rings := len(bad.rings())
		time.Sleep(19 * time.Second)
		c.require(len(bad.rings()) == rings && strings.Contains(bad.notes(), "it rests"), "it did not rest: %v", bad.status())
	})
}

func TestKillsNeverFailAJobWithSlowSteps(t *testing.T) {
	scenario(t, 1, 0, func(c *cluster) {
		j := c.submit("steps=4")
		for kill := range 9 {
			victim := c.startWorker(workerName(kill))
			victim.slowness.Store(1000)
			c.within(time.Minute, "a step to begin", func() bool { return victim.ring.Load() != nil })
			victim.kill()
		}
		c.startWorker("w10")
		j.finish()
	})
}

func TestJobThatKillsItsWorkersTakesNoMoreFromOthers(t *testing.T) {
	scenario(t, 1, 6, func(c *cluster) {
		good := c.submit("name=good", "steps=60", noCheckpoints)
		bad := c.submit("name=bad", "seed=2", "priority=5", "workers.max=2")
		bad.poison(func(*process) {})
		bad.awaitNote(5*time.Second, "takes none from other jobs")
		// One dies before the job's last new step is reported; then its share of two, and then its minimum.
		c.require(len(c.members()) == 2, "members: %v", c.members())
		c.clearTraps() // as if the deaths had been bad luck
		_, err := c.client.Resume(c.ctx, bad.name)
		c.must(err)
		bad.finish()
		good.finishWhole()
	})
}

func TestJobWhoseModelFailsHarmsNoOther(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		good := c.submit("name=good", "steps=30", noCheckpoints)
		c.awaitStep("w1", 3)
		unbuildable := c.seal("name=unbuildable", "priority=1")
		unbuildable.Model["layers"] = []any{"no such layer"}
		for _, bad := range []*watched{c.submitAs(client.Submission{Spec: unbuildable}), c.submit("name=diverging", "optimizer={name: sgd, lr: 1e38}", "model.layers=[{dense: 6}, {dense: 2}]")} {
			c.within(10*time.Second, bad.name+" to fail", bad.ended.Load)
			c.require(bad.err != nil, "%s ended well", bad.name)
		}
		good.finishWhole()
	})
}

func TestModelThatNeverReturnsHoldsUpNoOtherJob(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		looping := c.process("w1")
		looping.frozen.begin() // its steps alone: it keeps its heartbeat
		c.submit("name=bad", "workers.max=1")
		c.within(time.Minute, "the model to loop", looping.frozen.struck)
		other := c.submit("name=other", "workers.max=1")
		other.awaitRing(5*time.Second, 1)
		_, err := c.client.Cancel(c.ctx, "bad")
		c.must(err)
		c.submit("name=urgent", "steps=4", "workers.max=1", "priority=1").finish()
		c.require(!other.ended.Load() && c.members()[looping.id] == "stuck", "members: %v", c.members())
		looping.frozen.lift()
		c.submit("name=both", "steps=4", "workers.min=2").finish()
	})
}
