package simulation

import (
	"testing"
	"time"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/worker"
)

// storedSteps lists the steps of the checkpoints in a job's folder.
func (j *watched) storedSteps() (steps []int64) {
	keys, err := j.c.store.List(j.c.ctx, j.c.judge.record(j.name).Folder)
	j.c.must(err)
	for _, key := range keys {
		if step, _, ok := checkpoint.ParseKey(key); ok {
			steps = append(steps, step)
		}
	}
	return steps
}

func TestCheckpointCutShortLeavesThePreviousOne(t *testing.T) {
	for role, victim := range map[string]string{"sender": "w1", "coordinator": "c1"} {
		t.Run(role, func(t *testing.T) {
			scenario(t, 2, 1, func(c *cluster) {
				j := c.submit("steps=50", "checkpoint.keep=1")
				killed := c.setTrap(func(_ *process, m worker.Moment) bool {
					return m.Phase == worker.Checkpoint && m.Step == 40 && c.process(victim).kill().Struck()
				})
				c.within(patience, "the kill", killed)
				c.process("w1").kill() // so that only the store has a state
				time.Sleep(time.Second)
				steps := j.storedSteps()
				c.require(len(steps) == 1 && steps[0] == 20, "the store holds steps %v", steps)

				c.startWorker("w2")
				j.finish()
				time.Sleep(time.Second)
				steps = j.storedSteps()
				c.require(j.ring().Step == 20 && len(steps) == 1 && steps[0] == 50, "rings: %v; the store holds steps %v", j.rings(), steps)
			})
		})
	}
}

func TestFailingStoreHoldsBackOnlyCheckpointsAndTheResult(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		j := c.submit()
		c.within(patience, "a checkpoint", func() bool { return len(j.checkpoints()) == 1 })
		c.disk.down.begin()
		c.awaitStep("w1", 100)
		time.Sleep(10 * time.Second)
		c.require(c.disk.down.struck() && j.warnings("cannot store a checkpoint", errStoreDown.Error()) == 2, "want a warning every 10 s")
		c.require(len(j.checkpoints()) == 1 && len(j.storedSteps()) == 1 && !j.ended.Load(), "the user was told of %v", j.checkpoints())
		c.disk.down.lift()
		j.finishInOneRing()
	})
}

func TestLastCheckpointThatBeatsTheRingToANewLeaderEndsTheJob(t *testing.T) {
	scenario(t, 2, 2, func(c *cluster) {
		j := c.submit("steps=10", noCheckpoints)
		c.within(patience, "the kill", c.setTrap(func(p *process, m worker.Moment) bool {
			return p.name == "w1" && m.Phase == worker.Checkpoint && c.process("c1").kill().Struck()
		}))
		// While w2 is kept away, a joiner makes the new leader halt the ring. Only then does the upload land.
		c.network.Cut("w2", "c2")
		c.disk.down.begin()
		c.startWorker("w3")
		c.within(2*leaseTime, "the new leader", func() bool { return c.ledger.leader() == c.process("c2") })
		time.Sleep(time.Second)
		c.disk.down.lift()
		c.within(time.Second, "the upload", func() bool { return newest(c.judge.record(j.name)) != nil })
		c.network.Heal("w2", "c2")
		j.finishInOneRing()
	})
}
