package machine

import (
	"fmt"
	"slices"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// lacks says why a member cannot be given a job, or returns "".
func (w *member) lacks(j *run) string {
	switch {
	case j.spec.OptimizerName() != "" && !slices.Contains(w.Optimizers, j.spec.OptimizerName()):
		return fmt.Sprintf("it lacks the optimizer %q", j.spec.OptimizerName())
	case j.spec.ModelName() == "torch" && !slices.Contains(w.Models, "torch"):
		return `it lacks the model "torch": start it with --python`
	case !slices.Contains(w.Models, j.spec.ModelName()):
		return fmt.Sprintf("it lacks the model %q", j.spec.ModelName())
	}
	return w.unfit[j.Ticket]
}

// schedule decides which job each member should have. Jobs are served in the
// order of submission, each with as many workers as it can seat. The workers
// left over are spares.
func (m *Machine) schedule() {
	var free []*member
	for _, w := range m.sortedMembers() {
		w.wanted = nil
		if w.absent {
			w.wanted = w.job
		} else if !w.standing.Leaving {
			free = append(free, w)
		}
	}
	active := slices.DeleteFunc(slices.Clone(m.jobs), func(j *run) bool { return !j.active() })
	for _, j := range active {
		room := j.capacity()
		for _, w := range j.seated {
			if w.absent {
				room--
			}
		}
		// Moving a worker costs a download, so take those that have least to lose.
		for _, prefer := range []func(*member) bool{
			j.seats,
			func(w *member) bool { return w.job == j },
			func(w *member) bool { return w.job == nil || !w.job.seats(w) },
			func(*member) bool { return true },
		} {
			for _, w := range free {
				if room > 0 && w.wanted == nil && prefer(w) && !m.benched(w) && w.lacks(j) == "" {
					w.wanted = j
					room--
				}
			}
		}
	}
	for _, w := range free {
		for _, j := range append([]*run{w.job}, active...) {
			if w.wanted == nil && j != nil && j.active() && w.lacks(j) == "" {
				w.wanted = j
			}
		}
	}
}

// handOver gives members the jobs meant for them, once their old jobs can do without them.
func (m *Machine) handOver() {
	for _, w := range m.sortedMembers() {
		if w.absent || w.dismissed || w.job != nil && w.job.needs(w) {
			continue
		}
		switch {
		case w.standing.Leaving:
			w.job, w.dismissed = nil, true
			m.order(w, &pb.Order{Kind: &pb.Order_Dismiss{Dismiss: &pb.Dismiss{}}})
		case w.wanted != w.job || w.standing.Ticket != w.wanted.ticket():
			m.prepare(w, w.wanted)
		}
	}
}

// prepare gives a member a job, or none.
func (m *Machine) prepare(w *member, j *run) {
	prepare := &pb.Prepare{}
	w.job, w.standing = j, &pb.Standing{}
	if j != nil {
		prepare = &pb.Prepare{Ticket: j.Ticket, Name: j.Name, Spec: j.Spec}
		w.standing = &pb.Standing{Stage: pb.Standing_PREPARING, Ticket: j.Ticket}
	}
	w.orders++
	m.order(w, &pb.Order{Kind: &pb.Order_Prepare{Prepare: prepare}})
	m.unsettled = true
}

// needs reports whether the job would lose work if the member went now.
func (j *run) needs(w *member) bool {
	if !j.active() {
		return false
	}
	if j.seats(w) || w.inRing() {
		return true
	}
	copied := j.stage == training && !slices.ContainsFunc(j.seated, func(w *member) bool { return w.in(pb.Standing_HEALING) })
	return j.holds(w) && w.standing.Holding.Step > j.newest().GetStep() && !copied
}
