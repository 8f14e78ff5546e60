package machine

import (
	"fmt"
	"slices"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// A job whose workers die may be what kills them. Until it gets further than it
// has been, each further crash lets it have less of what other jobs could use.
const (
	// isolateAfter crashes, it takes no worker from another job.
	isolateAfter = 2
	// rationAfter crashes, it takes no more idle ones than it must.
	rationAfter = 3
	// maxCrashes fails it. Bad luck alone very seldom comes to so many.
	maxCrashes = 8
)

func (j *run) suspect() bool  { return len(j.victims) > 0 }
func (j *run) isolated() bool { return len(j.victims) >= isolateAfter }

// allowance is the most members that a job may have, given those that it holds and those that no job counts on.
func (j *run) allowance(held, loose int) int {
	most, least := j.capacity(), j.spec.Workers.Min
	switch {
	case len(j.victims) >= rationAfter:
		return min(most, held+loose, max(held, least))
	case j.isolated():
		return min(most, held+loose)
	case j.suspect():
		return min(most, max(held+loose, least))
	}
	return most
}

// died counts a member's death against its job. Members that were put to work together count once.
// A local run's supervisor does its own counting.
func (m *Machine) died(j *run, w *member) {
	working := j.seats(w) || w.in(pb.Standing_PREPARING)
	if !j.active() || !working || w.standing.Leaving || w.crashesBefore != j.crashes || m.config.LocalWorkers > 0 {
		return
	}
	j.crashes++
	if j.victims = append(j.victims, w.Id); len(j.victims) >= maxCrashes {
		m.fail(j, fmt.Sprintf("its workers died %d times with no step after %d, most lately %s on %s: the model may crash them or exhaust their memory; "+
			"read that worker's log, and submit the job again", len(j.victims), j.furthest, w.Id, w.Host))
	}
}

// survived takes back the death of a member that was only out of touch.
func (j *run) survived(w *member) {
	j.victims = slices.DeleteFunc(j.victims, func(id string) bool { return id == w.Id })
}

// acquit gives a job its full share again.
func (m *Machine) acquit(j *run) {
	if j.suspect() {
		j.victims, m.unscheduled = nil, true
	}
}
