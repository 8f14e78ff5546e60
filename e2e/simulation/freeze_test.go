package simulation

import (
	"testing"
	"time"
)

func TestFrozenWorkerIsEvictedAfterTwoSecondsAndNoSooner(t *testing.T) {
	scenario(t, 1, 3, func(c *cluster) {
		j := c.submit(noCheckpoints)
		c.awaitStep("w2", 10)
		w2 := c.process("w2")
		frozen, began := w2.freeze(), time.Now()
		j.awaitRing(3*time.Second, 2)
		took := time.Since(began)
		c.require(frozen.Struck() && took > 1500*time.Millisecond && took < 2500*time.Millisecond, "it was evicted after %s", took)
		c.awaitStep("w1", 20)
		w2.thaw()
		c.require(j.awaitRing(3*time.Second, 3).Step >= 20 && j.finish().StepsRedone <= 1, "rings: %v", j.rings())
	})
}
