package worker

import (
	"testing"

	"github.com/lockstep/lockstep/train"
)

func TestASkippedStepGivesTheCurveNoLoss(t *testing.T) {
	var c curve
	for step := range int64(5) {
		c.add(train.Progress{Step: step + 1, Loss: 7, Skipped: step != 1}, 5, 0)
	}
	if points := c.take(); len(points) != 1 || points[0].Step != 2 || points[0].Loss != 7 {
		t.Errorf("got %v, want only step 2", points)
	}
}
