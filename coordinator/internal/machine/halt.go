package machine

import (
	"fmt"
	"slices"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// Why a ring is formed. Users' scripts read these; docs/events.md lists them.
const (
	reasonStart     = "start"
	reasonResume    = "resume"
	reasonJoin      = "join"
	reasonLeave     = "leave"
	reasonPreempt   = "preempt"
	reasonLost      = "lost"
	reasonLink      = "link"
	reasonError     = "error"
	reasonRollback  = "rollback"
	reasonRebalance = "rebalance"
	reasonPause     = "pause"
	reasonFailover  = "failover"
)

const (
	// maxErrors is how often one step may fail. The tries between give a passing
	// fault, or a bad replica, the chance to show itself.
	maxErrors = 3
	// maxRollbacks is how often a job may replay from one checkpoint.
	maxRollbacks = 3
)

// repeatedError counts the rings that met a model error at one step.
type repeatedError struct {
	step, generation int64
	count            int
}

// advance moves an active job's ring as far as it can go now.
func (m *Machine) advance(j *run) {
	if j.stage == training {
		if reason := m.change(j); reason != "" {
			m.halt(j, reason, true)
		}
	}
	if j.stage == halting && !slices.ContainsFunc(j.seated, (*member).inRing) {
		m.blameLink(j)
		m.disband(j)
	}
	if j.stage == waiting || j.stage == gathering {
		m.form(j)
	}
	if j.active() {
		m.yield(j)
	}
}

// change says why a healthy ring should make way for another, or returns "".
func (m *Machine) change(j *run) string {
	stopAt := j.ring.StopAt
	if stopAt != nil && *stopAt <= j.ring.Step {
		return "" // it is about to end anyway
	}
	if j.PauseAt != nil && (stopAt == nil || *j.PauseAt < *stopAt) {
		return reasonPause
	}
	if slices.ContainsFunc(j.seated, func(w *member) bool { return w.standing.Leaving }) {
		return reasonLeave
	}
	if slices.ContainsFunc(j.seated, func(w *member) bool { return w.wanted != j }) {
		return reasonPreempt
	}
	if len(j.seated) < j.spec.Workers.Min {
		return reasonRebalance // the minimum has been raised
	}
	seats := j.apportion(m.usable(j))
	switch {
	case slices.EqualFunc(seats, j.ring.Workers, func(a, b *pb.Seat) bool { return a.Id == b.Id && len(a.Shards) == len(b.Shards) }):
		return ""
	case len(seats) > len(j.ring.Workers) && !j.speed.rebalancing:
		return reasonJoin
	}
	return reasonRebalance
}

func haltOrder(gently bool) *pb.Order {
	return &pb.Order{Kind: &pb.Order_Halt{Halt: &pb.Halt{Gently: gently}}}
}

// halt stops a job's ring. A fault overtakes a gentle halt that is under way.
func (m *Machine) halt(j *run, reason string, gently bool) {
	if j.stage != training && (j.stage != halting || gently || !j.gently) {
		return
	}
	j.stage, j.reason, j.gently = halting, reason, gently
	// The write comes first, so a leader that has lost etcd stops no ring that it cannot form again.
	m.saveRing(j)
	for _, w := range j.seated {
		m.order(w, haltOrder(gently))
	}
	m.touch(j)
}

// unseat takes a member out of a ring that it can no longer serve.
func (m *Machine) unseat(j *run, w *member, reason string) {
	uploader := j.seated[0] == w
	j.seated, w.seatedIn = withoutMember(j.seated, w), nil
	m.touch(j)
	if j.stage == ending && uploader {
		j.reason = reason
		m.disband(j)
		return
	}
	m.halt(j, reason, false)
	// Its neighbours may have reported their links to it first.
	if j.reason == reasonLink {
		j.reason = reason
	}
	j.broken = nil
}

// disband forgets a ring whose members have all stopped.
func (m *Machine) disband(j *run) {
	if j.stage == halting && !j.gently && j.Tally.Generation == j.ring.Generation && j.Tally.Step < j.spec.Steps {
		j.Tally.StepsRedone++ // the step that was cut short
	}
	recorded := j.stage != halting
	j.unseatAll()
	j.stage, j.votes, j.broken, j.storeTrouble = waiting, nil, nil, nil
	if recorded {
		m.saveRing(j)
	}
	m.touch(j)
}

// halted acts on why a seated member stopped.
func (m *Machine) halted(j *run, w *member) {
	switch cause := w.standing.Cause.(type) {
	case *pb.Standing_Ending:
		m.ended(j, w)
	case *pb.Standing_Broken:
		if j.stage == training || j.gently {
			j.broken = cause.Broken
		}
		m.halt(j, reasonLink, false)
	case *pb.Standing_Damaged:
		m.damaged(j, j.ring.Step, cause.Damaged)
		m.halt(j, reasonResume, false)
	case *pb.Standing_Error:
		m.erred(j, w.standing.Holding.GetStep(), cause.Error)
	default:
		if j.stage == training {
			m.halt(j, reasonFailover, false)
		}
	}
}

func (m *Machine) erred(j *run, step int64, message string) {
	if j.errors.step != step {
		j.errors = repeatedError{step: step}
	}
	if j.errors.generation != j.ring.Generation {
		j.errors.generation = j.ring.Generation
		j.errors.count++
	}
	if j.errors.count >= maxErrors {
		m.fail(j, message)
		return
	}
	m.halt(j, reasonError, false)
}

// blameLink holds a failed link against its ends, if both have outlived it.
func (m *Machine) blameLink(j *run) {
	from, to := m.members[j.broken.GetFrom()], m.members[j.broken.GetTo()]
	if from == nil || to == nil {
		return
	}
	m.warn(j, fmt.Sprintf("the link from worker %s (%s) to worker %s (%s) failed: %s", from.Id, from.Address, to.Id, to.Address, j.broken.Error))
	if address, span := m.bench.linkFailed(from.Address, to.Address, m.now); span > 0 {
		m.unscheduled = true
		m.warn(j, fmt.Sprintf("the worker at %s is benched for %s, because its links keep failing", address, span))
	}
}

// rollBack starts a new lineage, in which only the checkpoints count:
// a bad replica has already tainted the sums that the others used.
func (m *Machine) rollBack(j *run, step int64, digests map[string]string) {
	disagreement := fmt.Sprintf("replicas diverged at step %d (%s)", step, listDigests(digests))
	// A checkpoint that a replica disputes may be the faulty one: its ring can have been a single worker.
	j.Checkpoints = slices.DeleteFunc(j.Checkpoints, func(c *pb.Checkpoint) bool { return c.Step == step })
	if j.Rollbacks >= maxRollbacks {
		m.fail(j, fmt.Sprintf("%s, after %d replays: a worker's memory or processor is faulty, or a plug-in does not repeat; remove it and submit the job again", disagreement, j.Rollbacks))
		return
	}
	m.warn(j, fmt.Sprintf("%s: rolling back to step %d", disagreement, j.newest().GetStep()))
	j.Rollbacks++
	j.Lineage = fmt.Sprintf("%s.%d", j.Ticket, j.ring.Generation)
	j.Tally.Step, j.Tally.EvaluatedStep = max(j.Tally.Step, step), j.newest().GetStep()
	j.errors, j.votes = repeatedError{}, nil
	m.saveJob(j)
	m.halt(j, reasonRollback, false)
	j.reason = reasonRollback
	m.touch(j)
}
