package gauge

import (
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// Step is where the time of a mean step goes.
type Step struct {
	Seconds float64 `json:"seconds"`
	Workers []Share `json:"workers"`
}

// Share is one worker's part in a Step. Its three times add up to the step's.
type Share struct {
	ID      string  `json:"id"`
	Host    string  `json:"host"`
	Shards  int     `json:"shards"`
	Compute float64 `json:"compute_seconds"`
	Network float64 `json:"network_seconds"`
	Waiting float64 `json:"waiting_seconds"`
}

// Split returns the mean step between two statuses of one ring, or nil unless each member has trained for least between them.
//
// A member knows only how long the ring held it up. The one held up least waits for no
// slower member, so its wait is the network's time, and what others wait beyond that is for it.
func Split(from, to *pb.JobStatus, least time.Duration) *Step {
	if from.Generation != to.Generation || len(from.Times) == 0 || len(from.Times) != len(to.Times) {
		return nil
	}
	step := &Step{}
	// Members report at different steps, so they are compared by the busy share of their own time.
	busy, busiest := make([]float64, len(to.Times)), 0.0
	for i, end := range to.Times {
		start := from.Times[i]
		seconds := end.Seconds - start.Seconds
		if end.Step <= start.Step || seconds < least.Seconds() {
			return nil
		}
		step.Seconds += seconds / float64(end.Step-start.Step) / float64(len(busy))
		busy[i] = min(max((end.BusySeconds-start.BusySeconds)/seconds, 0), 1)
		busiest = max(busiest, busy[i])
	}
	for i, seat := range to.Workers {
		step.Workers = append(step.Workers, Share{
			ID: seat.Id, Host: seat.Host, Shards: len(seat.Shards),
			Compute: busy[i] * step.Seconds, Network: (1 - busiest) * step.Seconds, Waiting: (busiest - busy[i]) * step.Seconds,
		})
	}
	return step
}
