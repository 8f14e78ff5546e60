package worker

import (
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/train"
)

// A point of the curve covers a share of the job's length, or of the steps so far
// if that is less: early steps change the loss most, and the job may converge early.
const (
	pointsInJob = 200
	pointsSoFar = 40
)

// curve thins the steps' losses into a few hundred points, however long the job is.
type curve struct {
	points []*pb.Point
	// The steps since the last point, but for skipped ones.
	steps int64
	loss  float64
}

func (c *curve) add(p train.Progress, length int64, elapsed time.Duration) {
	if !p.Skipped { // its Loss is only that of an earlier step
		c.steps++
		c.loss += p.Loss
	}
	if c.steps > 0 && (c.steps >= min(length/pointsInJob, p.Step/pointsSoFar) || p.Step == length) {
		c.points = append(c.points, &pb.Point{Step: p.Step, Samples: p.Samples, Loss: c.loss / float64(c.steps), Seconds: elapsed.Seconds()})
		c.steps, c.loss = 0, 0
	}
}

func (c *curve) take() (points []*pb.Point) {
	points, c.points = c.points, nil
	return points
}
