package simulation

import (
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/client"
)

func TestJobWaitsAndSaysSoWhenWorkersLackItsOptimizer(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		spec := c.seal("name=plugged")
		spec.Optimizer["name"] = "lion" // as if sealed by a binary with that plug-in
		plugged := c.submitAs(client.Submission{Spec: spec})
		c.submit("steps=10").finish()
		status := plugged.status()
		c.require(status.State == "waiting" && strings.Contains(plugged.notes(), `worker w1.1 (like 1 more) cannot take the job: it lacks the optimizer "lion"`), "status: %v", status)
	})
}

func TestSubmittingANameAgain(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		refused := func(why string, sets ...string) {
			_, err := c.client.Submit(c.ctx, client.Submission{Spec: c.seal(sets...), Cache: sharedCache})
			c.require(err != nil && strings.Contains(err.Error(), why), "want a refusal with %q, got %v", why, err)
		}

		j := c.submit("steps=30")
		c.awaitStep("w1", 5)
		c.submit("steps=30") // a running job goes on
		refused("seed", "steps=30", "seed=2")
		j.finishInOneRing()

		again := c.submit("steps=30") // a finished one reports its result
		c.require(again.finish().Digest == j.result.Digest && again.result.StepsRun == 0 && again.ring() == nil, "result: %v", again.result)
		refused("already done 30", "steps=25")
		refused("lr", "steps=30", "optimizer.lr=0.01")

		longer := c.submit("steps=60")
		c.require(longer.awaitRing(time.Second, 2).Step == 30, "rings: %v", longer.rings())
		c.within(patience, "a checkpoint", func() bool { return len(longer.checkpoints()) > 0 })
		_, err := c.client.Cancel(c.ctx, j.name)
		c.must(err)
		c.within(time.Second, "the watcher to be told", longer.ended.Load)
		resumed := c.submit("steps=60")
		c.require(resumed.finish().StepsRun == 20 && resumed.rings()[0].Step == 40, "result: %v", resumed.result)

		setAside := c.judge.record(j.name).Folder
		fresh := c.submitAs(client.Submission{Spec: c.seal("steps=10", "seed=2"), Fresh: true})
		c.require(fresh.finish().StepsRun == 10, "result: %v", fresh.result)
		keys, err := c.store.List(c.ctx, setAside+"step-")
		c.require(err == nil && len(keys) == 3, "the old run's folder holds %v (%v)", keys, err)
	})
}

func TestVotesOnOneJobDoNotCountForTheNext(t *testing.T) {
	scenario(t, 2, 2, func(c *cluster) {
		c.submit("name=first", "steps=25").finish()
		second := c.submit("name=second", "steps=30", "seed=2")
		second.awaitRing(time.Second, 2)
		c.process("c1").terminate() // members repeat their last vote to c2
		c.awaitLeader(time.Second, "c2")
		second.finishInOneRing()
	})
}

func TestLateUploadStaysOutOfAFreshRun(t *testing.T) {
	scenario(t, 1, 1, func(c *cluster) {
		c.submit()
		c.awaitStep("w1", 1)
		c.disk.down.begin()
		c.awaitStep("w1", 21)
		late := c.process("w1")
		late.freeze() // with a checkpoint still to send
		time.Sleep(3 * time.Second)
		c.disk.down.lift()
		fresh := c.submitAs(client.Submission{Spec: c.seal("steps=10", "seed=2"), Fresh: true})
		late.thaw()
		fresh.finish()
		c.require(len(fresh.storedSteps()) == 1, "the fresh run's folder holds steps %v", fresh.storedSteps())
	})
}
