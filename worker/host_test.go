package worker

import "testing"

func TestNetworkTimeCountsStepsAndNotEvaluations(t *testing.T) {
	var c networkClock
	// Each sum brings the time of the one before it. Those of steps are below 100.
	c.sum(0)
	c.sum(1)
	c.end(true)
	c.sum(2)
	c.sum(100)
	c.end(false)
	c.sum(200)
	c.end(true)
	c.end(false) // an evaluation with no sum
	c.sum(4)
	if c.total != 7 {
		t.Errorf("the steps' network time is %d, want 7", c.total)
	}
}
