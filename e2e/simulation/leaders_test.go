package simulation

import (
	"testing"
	"time"
)

// awaitLeader returns once a coordinator answers as the leader, and every member has found it.
func (c *cluster) awaitLeader(limit time.Duration, name string) {
	c.within(limit, name+" to be elected", func() bool { return c.ledger.leader() == c.process(name) })
	time.Sleep(time.Second)
	status, err := c.client.Status(c.ctx, "")
	c.must(err)
	c.require(status.Leader == name+coordinatorPort, "%s answers as the leader", status.Leader)
	for _, member := range status.Members {
		c.require(member.State != "absent", "%s has not found %s", member.Id, name)
	}
}

// finishInOneRing requires that nothing has disturbed the ring.
func (j *watched) finishInOneRing() {
	j.c.require(!j.ended.Load(), "the job ended before the faults did")
	j.c.require(j.finish().StepsRedone == 0 && len(j.rings()) == 1, "rings: %v", j.rings())
}

func TestThawedLeaderIsRefusedAndBothCampaignAgain(t *testing.T) {
	scenario(t, 2, 2, func(c *cluster) {
		j := c.submit("steps=200", "checkpoint.every=50")
		c.awaitStep("w1", 5)
		first := c.process("c1")
		frozen := first.freeze()
		c.awaitLeader(leaseTime+time.Second, "c2")
		first.thaw() // and tries to evict the workers that it has not heard
		time.Sleep(2 * time.Second)
		c.require(frozen.Struck() && c.ledger.refusals() > 0, "no stale write was tried")

		c.require(c.ledger.setLease(first, 0), "c1 is not standing by")
		time.Sleep(2 * time.Second)
		c.ledger.setLease(c.process("c2"), 0)
		c.awaitLeader(time.Second, "c1")
		c.ledger.setLease(first, 0)
		c.awaitLeader(time.Second, "c2")
		j.finishInOneRing()
	})
}

func TestRingTrainsThroughAMinuteWithoutTheLedger(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		w1, w2 := c.process("w1"), c.process("w2")
		w1.slowness.Store(5) // two steps a second
		j := c.submit("steps=130")
		c.awaitStep("w1", 1)
		c.ledger.down.begin()
		time.Sleep(50 * time.Second)
		c.require(c.ledger.down.struck() && c.ledger.leader() == nil && w1.step.Load() >= 95, "the ring did %d steps", w1.step.Load())
		w2.kill()
		time.Sleep(10 * time.Second)
		held := w1.step.Load()
		c.ledger.down.lift()
		c.require(j.awaitRing(5*time.Second, 1).Step == held, "w1 held step %d; rings: %v", held, j.rings())
		j.finish()
	})
}

func TestLeaderCutFromTheLedgerGivesWay(t *testing.T) {
	scenario(t, 2, 3, func(c *cluster) {
		j := c.submit(noCheckpoints)
		c.awaitStep("w1", 10)
		cut := &c.process("c1").cutFromLedger
		cut.begin()
		c.process("w3").kill()
		ring := j.awaitRing(8*time.Second, 2)
		c.require(cut.struck() && c.ledger.leader().name == "c2" && ring.Step >= 10, "rings: %v", j.rings())
		j.finish()
	})
}

func TestUnsteadyLedgerEvictsNoLiveWorker(t *testing.T) {
	scenario(t, 2, 2, func(c *cluster) {
		j := c.submit("steps=400", "checkpoint.every=30")
		c.awaitStep("w1", 25)
		// A write waits for longer than a worker may be silent, and then one times out.
		for _, stall := range []time.Duration{requestTimeout - time.Second, 2 * requestTimeout} {
			hits := c.ledger.stalled.hits.Load()
			c.ledger.stalled.begin()
			time.Sleep(stall)
			c.ledger.stalled.lift()
			c.require(c.ledger.stalled.hits.Load() > hits, "no write met the stall")
			time.Sleep(time.Second)
		}
		for range 5 { // leases end early
			c.require(c.ledger.setLease(c.ledger.leader(), 0), "none leads")
			time.Sleep(time.Second)
		}
		dead := c.ledger.leader()
		dead.kill()
		c.require(c.ledger.setLease(dead, 3*leaseTime), "the dead leader has no lease to end late")
		c.awaitLeader(4*leaseTime, map[string]string{"c1": "c2", "c2": "c1"}[dead.name])
		j.finishInOneRing()
	})
}
