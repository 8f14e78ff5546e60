package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// A job whose workers die may be what kills them, but one that is only unlucky looks the same. So a
// crash is the loss of a job's whole share with no new step, and crashes never fail it: they only
// limit the workers that it may take, until it gets further than it has been.
const (
	// isolateAfter crashes, it takes no worker from another job.
	isolateAfter = 2
	// rationAfter crashes, it takes no more idle ones than it must.
	rationAfter = 3
	// restAfter crashes, it takes none at all for firstRest, and for twice as long after each further one.
	restAfter    = 8
	firstRest    = 10 * time.Second
	maxDoublings = 12
	// aftermath is how long a death counts as a crash, in case the rest of the share is dying too.
	aftermath = time.Second
)

// casualties is the deaths of a job's members since its furthest step.
type casualties struct {
	// crashes holds the ids of those that died in each, and dying those of the next, which takes toll deaths.
	crashes [][]string
	dying   []string
	toll    int
	// waryUntil is the end of an aftermath or a rest, or 0.
	waryUntil time.Duration
}

func (j *run) suspect() bool  { return len(j.crashes) > 0 || j.waryUntil > 0 }
func (j *run) isolated() bool { return len(j.crashes) >= isolateAfter }
func (j *run) resting() bool  { return len(j.crashes) >= restAfter && j.waryUntil > 0 }

// allowance is the most members that a job may have, given those that it holds and those that no job counts on.
func (j *run) allowance(held, loose int) int {
	most, least := j.capacity(), j.spec.Workers.Min
	switch {
	case j.resting():
		return min(most, held)
	case len(j.crashes) >= rationAfter:
		return min(most, held+loose, max(held, least))
	case j.isolated():
		return min(most, held+loose)
	case j.suspect():
		return min(most, max(held+loose, least))
	}
	return most
}

// replaying reports whether the job is well within steps that it has been through unharmed.
// Reports are some way apart, so a crash may come a stride after the last.
func (j *run) replaying() bool {
	return j.ring.Step < j.Tally.Step && j.Tally.Step+2*j.stride < j.furthest
}

// died counts a member's death against its job. A local run's supervisor does its own counting.
func (m *Machine) died(j *run, w *member) {
	working := j.seats(w) || w.in(pb.Standing_PREPARING) && (!w.spare || j.lot.dealt == 0)
	if !j.active() || !working || w.standing.Leaving || j.replaying() || m.config.LocalWorkers > 0 {
		return
	}
	if len(j.dying) == 0 {
		j.toll = cmp.Or(j.lot.dealt, j.lot.spares)
	}
	j.waryUntil = max(j.waryUntil, m.now+aftermath)
	if j.dying = append(j.dying, w.Id); len(j.dying) < j.toll {
		return
	}
	j.crashes, j.dying = append(j.crashes, j.dying), nil
	if len(j.crashes) >= restAfter {
		rest := firstRest << min(len(j.crashes)-restAfter, maxDoublings)
		j.waryUntil = m.now + rest
		m.warn(j, fmt.Sprintf("%s, most lately %s on %s, so it takes no more for %s: the model may crash them or exhaust their memory; read that worker's log",
			j.losses(), w.Id, w.Host, rest))
	}
}

func (j *run) losses() string {
	return fmt.Sprintf("all of its workers died %d times with no step after %d", len(j.crashes), j.furthest)
}

// survived takes back the death of a member that was only out of touch, and any crash that it was part of.
func (j *run) survived(w *member) {
	j.dying = slices.DeleteFunc(j.dying, func(id string) bool { return id == w.Id })
	j.crashes = slices.DeleteFunc(j.crashes, func(ids []string) bool { return slices.Contains(ids, w.Id) })
}

// calm ends an aftermath or a rest that has run its time.
func (m *Machine) calm(j *run) {
	if 0 < j.waryUntil && j.waryUntil <= m.now {
		j.waryUntil, m.unscheduled = 0, true
		m.touch(j)
	}
}

// acquit gives a job its full share again.
func (m *Machine) acquit(j *run) {
	m.unscheduled = m.unscheduled || j.suspect()
	j.casualties = casualties{}
}
