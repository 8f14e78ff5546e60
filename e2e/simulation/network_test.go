package simulation

import (
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/memnet"
)

func TestLastingOneWayPartitionCausesNoEndlessReforming(t *testing.T) {
	scenario(t, 1, 3, func(c *cluster) {
		j := c.submit("steps=400", noCheckpoints)
		c.awaitStep("w1", 5)
		cut, began := c.network.Cut("w1", "w2"), time.Now()
		j.finish()
		// Any two of them do a step in two shards' time.
		took, alone := time.Since(began), 400*2*c.shardTime
		c.require(cut.Struck() && len(j.rings()) <= 10 && took < alone*3/2, "%d rings took %s, against %s", len(j.rings()), took, alone)
	})
}

func TestFaultyLinkIsNamedAndItsStepRedone(t *testing.T) {
	for name, fault := range map[string]func(*memnet.Network) *memnet.Fault{
		"silent":    func(n *memnet.Network) *memnet.Fault { return n.Cut("w2", "w3") },
		"reset":     func(n *memnet.Network) *memnet.Fault { return n.Reset("w2", "w3") },
		"corrupted": func(n *memnet.Network) *memnet.Fault { return n.Flip("w2", "w3", 999) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, 1, 3, func(c *cluster) {
				j := c.submit("steps=30", noCheckpoints)
				c.awaitStep("w1", 10)
				struck := fault(c.network).Struck
				c.within(3*time.Second, "a warning that names both ends", func() bool { return j.warnings("from worker w2.1 (w2:7000) to worker w3.1 (w3:7000)") == 1 })
				c.network.Heal("w2", "w3")
				result := j.finish()
				ring := j.rings()[1]
				c.require(struck() && ring.Reason == "link" && len(ring.Workers) == 3 && ring.Step >= 10, "rings: %v", j.rings())
				c.require(result.StepsRedone == 1, "result: %v", result)
			})
		})
	}
}
