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
func Split(from, to *pb.JobStatus, least time.Duration) *Step {
	if from.Generation != to.Generation || len(from.Times) == 0 || len(from.Times) != len(to.Times) || len(to.Times) != len(to.Workers) {
		return nil
	}
	step := &Step{}
	// Members report at different steps, so each one's times are taken as shares of its own.
	for i, end := range to.Times {
		start, seat := from.Times[i], to.Workers[i]
		seconds := end.Seconds - start.Seconds
		if end.Step <= start.Step || seconds < least.Seconds() {
			return nil
		}
		step.Seconds += seconds / float64(end.Step-start.Step) / float64(len(to.Times))
		compute := min(max((end.BusySeconds-start.BusySeconds)/seconds, 0), 1)
		// A sum's network time is known one sum late, so it can pass the waiting of the same steps.
		network := min((end.NetworkSeconds-start.NetworkSeconds)/seconds, 1-compute)
		step.Workers = append(step.Workers, Share{seat.Id, seat.Host, len(seat.Shards), compute, network, 1 - compute - network})
	}
	for i := range step.Workers {
		w := &step.Workers[i]
		w.Compute, w.Network, w.Waiting = w.Compute*step.Seconds, w.Network*step.Seconds, w.Waiting*step.Seconds
	}
	return step
}
