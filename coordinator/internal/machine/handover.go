package machine

import (
	"fmt"
	"slices"
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// How long a job may keep a worker from one of a higher priority.
const (
	// stepPatience is for finishing its step, which is otherwise cut short and done again.
	stepPatience = 400 * time.Millisecond
	// failingStorePatience is for saving its state to a store that fails, and savePatience to one that is only slow.
	failingStorePatience = 10 * time.Second
	savePatience         = 2 * time.Minute
)

// outranks is false for no job.
func (j *run) outranks(other *run) bool { return j != nil && j.spec.Priority > other.spec.Priority }

func (w *member) mustMove() bool {
	return !w.absent && !w.dismissed && (w.standing.Leaving || w.wanted != w.job || w.standing.Ticket != w.wanted.ticket())
}

// handOver gives members the jobs meant for them, once their old jobs can do without them.
func (m *Machine) handOver() {
	m.moving = slices.DeleteFunc(m.moving, func(w *member) bool {
		switch {
		case !w.mustMove():
		case w.job != nil && w.job.needs(w):
			return false
		case w.standing.Leaving:
			m.assign(w, nil)
			w.dismissed = true
			m.order(w, &pb.Order{Kind: &pb.Order_Dismiss{Dismiss: &pb.Dismiss{}}})
		default:
			m.prepare(w, w.wanted)
		}
		return true
	})
}

// prepare gives a member a job, or none.
func (m *Machine) prepare(w *member, j *run) {
	prepare := &pb.Prepare{}
	m.assign(w, j)
	w.standing = &pb.Standing{}
	if j != nil {
		prepare = &pb.Prepare{Ticket: j.Ticket, Name: j.Name, Spec: j.Spec}
		w.standing = &pb.Standing{Stage: pb.Standing_PREPARING, Ticket: j.Ticket}
	}
	w.orders++
	m.order(w, &pb.Order{Kind: &pb.Order_Prepare{Prepare: prepare}})
}

// needs reports whether the job would lose work if the member went now.
func (j *run) needs(w *member) bool {
	if !j.active() {
		return false
	}
	if j.seats(w) || w.inRing() {
		return true
	}
	if !j.holds(w) || w.standing.Holding.Step <= j.newest().GetStep() {
		return false
	}
	copied := j.stage == training && !slices.ContainsFunc(j.seated, func(w *member) bool { return w.in(pb.Standing_HEALING) })
	return !copied
}

// yield bounds the time for which a job holds up one of a higher priority.
func (m *Machine) yield(j *run) {
	var owed []*member
	for _, w := range j.members {
		if w.wanted.outranks(j) && !w.absent && j.needs(w) {
			owed = append(owed, w)
		}
	}
	if len(owed) == 0 || !j.owing {
		j.owing, j.owingSince = len(owed) > 0, m.now
		return
	}
	late := m.now - j.owingSince
	if j.stage == halting && late >= stepPatience {
		m.halt(j, j.reason, false)
	}
	if late < savePatience && (late < failingStorePatience || j.storeTrouble == nil) {
		return
	}
	m.warn(j, fmt.Sprintf("job %s has waited %s for its workers, so it takes them before this job's state is saved: the steps after %d may be done again",
		owed[0].wanted.Name, late, j.newest().GetStep()))
	for _, w := range owed {
		if j.seats(w) {
			m.unseat(j, w, reasonPreempt)
		}
		m.prepare(w, w.wanted)
	}
}
