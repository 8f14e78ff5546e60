package machine

import (
	"cmp"
	"fmt"
	"slices"
	"time"
	"unique"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

// redialTime is the extra silence that a new leader allows members, who must first find it.
// It begins anew with each that does: a crowd takes a while to get through the door.
const redialTime = time.Second

// member is a live worker process.
type member struct {
	*pb.MemberRecord
	// standing is what it last reported, or what the last order will make it report.
	standing *pb.Standing
	orders   int64
	heard    time.Duration
	// absent means that an earlier leader recorded it, and it has yet to reconnect.
	absent    bool
	dismissed bool
	// stuck means that an earlier job's model still runs on it.
	stuck bool

	// job is the one that it has; wanted is the one that the scheduler has for it.
	job, wanted *run
	// seatedIn is its job while it sits in that job's ring.
	seatedIn *run
	// spare means that it is no part of the wanted job's share.
	spare bool
	claim *claim

	// unfit holds why it could not prepare a job, by ticket.
	unfit   map[string]string
	ability unique.Handle[string]
	pace    pace
}

func (w *member) in(stage pb.Standing_Stage) bool { return w.standing.Stage == stage }

// available reports whether it may be given a job.
func (w *member) available() bool { return !w.standing.Leaving && !w.stuck }

// inRing reports whether its state may be changing.
func (w *member) inRing() bool { return w.in(pb.Standing_HEALING) || w.in(pb.Standing_TRAINING) }

// byID puts w2 before w10, and the workers of one host side by side.
func byID(a, b *member) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(len(a.Id), len(b.Id)), cmp.Compare(a.Id, b.Id))
}

func withMember(sorted []*member, w *member) []*member {
	i, _ := slices.BinarySearchFunc(sorted, w, byID)
	return slices.Insert(sorted, i, w)
}

func withoutMember(members []*member, w *member) []*member {
	return slices.DeleteFunc(members, func(other *member) bool { return other == w })
}

// assign notes which job a member has, if any.
func (m *Machine) assign(w *member, j *run) {
	if old := w.job; old != nil {
		old.members = withoutMember(old.members, w)
		m.touch(old)
	}
	if w.job = j; j != nil {
		j.members = withMember(j.members, w)
		m.touch(j)
	}
}

// Awaits reports whether an earlier leader admitted the worker at this address, and it has yet to reconnect.
func (m *Machine) Awaits(record *pb.MemberRecord) bool {
	w := m.members[record.Id]
	return w != nil && w.absent && w.Address == record.Address
}

// Joined is a worker's Hello on a new stream. Any earlier stream of its id has been closed.
type Joined struct{ Hello *pb.Hello }

func (ev Joined) apply(m *Machine) error {
	if err := m.admit(ev.Hello); err != nil {
		return err
	}
	record, standing := ev.Hello.Member, cmp.Or(ev.Hello.Standing, &pb.Standing{})
	record.Format = recordFormat
	if i := slices.IndexFunc(m.sorted, func(other *member) bool { return other.Address == record.Address && other.Id != record.Id }); i >= 0 {
		m.evict(m.sorted[i], "another worker now has its address")
	}
	w := m.members[record.Id]
	if w == nil {
		w = &member{}
		m.members[record.Id] = w
	}
	if !proto.Equal(w.MemberRecord, record) {
		m.write(membersKey+record.Id, record)
	}
	if w.absent {
		m.absent, m.redialUntil = m.absent-1, m.now+redialTime
	}
	w.MemberRecord, w.absent, w.stuck, w.heard = record, false, false, m.now
	w.noteAbility()
	m.sorted, m.unscheduled = withMember(withoutMember(m.sorted, w), w), true

	if j := w.seatedIn; j != nil {
		m.adopt(j, w, standing)
	}
	w.standing = standing
	m.assign(w, nil)
	if i := slices.IndexFunc(m.ranked, func(j *run) bool { return j.active() && j.Ticket == standing.Ticket }); i >= 0 {
		m.assign(w, m.ranked[i])
		w.wanted = w.job
		w.job.survived(w)
	}
	if w.inRing() && w.job != nil && (!w.job.seats(w) || w.job.stage == halting) {
		m.order(w, haltOrder(w.job.seats(w) && w.job.gently))
	}
	m.stands(w)
	return nil
}

// adopt keeps an earlier leader's ring only if the member really is running it.
func (m *Machine) adopt(j *run, w *member, standing *pb.Standing) {
	running := standing.Stage == pb.Standing_HEALING || standing.Stage == pb.Standing_TRAINING || standing.GetEnding() != nil
	if !running || standing.Ticket != j.Ticket || standing.Generation != j.ring.Generation {
		m.unseat(j, w, reasonFailover)
	}
}

// admit refuses a worker whose results could differ from the others'.
func (m *Machine) admit(hello *pb.Hello) error {
	refuse := func(format string, args ...any) error {
		return status.Errorf(codes.FailedPrecondition, format, args...)
	}
	switch {
	case hello.Protocol != pb.Protocol:
		return refuse("the worker speaks protocol %d and the coordinator %d: run the same release of Lockstep on both", hello.Protocol, pb.Protocol)
	case hello.Numerics != tensor.Numerics:
		return refuse("the worker has numerics version %d and the coordinator %d, so their bits would differ: run the same release of Lockstep on both", hello.Numerics, tensor.Numerics)
	case hello.Probe != m.config.Probe:
		return refuse("the worker failed the arithmetic probe (%s, not %s): its processor or build is faulty; try LOCKSTEP_SIMD=portable, or another machine", hello.Probe, m.config.Probe)
	case hello.Member.GetId() == "":
		return refuse("the worker has no id")
	case proto.Size(hello.Member) > maxMemberBytes:
		return refuse("the worker's names, optimizers and models take more than %d bytes: register fewer", maxMemberBytes)
	case len(m.members) >= MaxMembers && m.members[hello.Member.Id] == nil:
		return status.Errorf(codes.ResourceExhausted, "the cluster is at its limit of %d workers", MaxMembers)
	}
	return nil
}

// Reported is any later message from a member.
type Reported struct {
	Member string
	Report *pb.Report
	At     time.Time
}

func (ev Reported) apply(m *Machine) error {
	w := m.members[ev.Member]
	if w == nil {
		return nil
	}
	w.heard = m.now
	if standing := ev.Report.GetStanding(); standing != nil {
		m.unscheduled, w.stuck = m.unscheduled || standing.Stuck != w.stuck, standing.Stuck
		if standing.Orders == w.orders {
			m.unscheduled = m.unscheduled || standing.Leaving != w.standing.Leaving
			w.standing = standing
			m.stands(w)
		}
		return nil
	}
	j := w.job
	if j == nil || !j.seats(w) {
		return nil
	}
	switch report := ev.Report.Kind.(type) {
	case *pb.Report_Progress:
		m.progressed(j, w, report.Progress, ev.At)
	case *pb.Report_Evaluation:
		m.evaluated(j, report.Evaluation)
	case *pb.Report_Vote:
		m.voted(j, w, report.Vote)
	}
	return nil
}

// stands acts on a member's new standing.
func (m *Machine) stands(w *member) {
	j := w.job
	m.touch(j)
	switch {
	case j == nil, !j.active():
	case w.in(pb.Standing_UNFIT):
		m.disqualify(j, w, w.standing.GetError())
	case !m.matchProbe(j, w.standing.Probe):
		m.disqualify(j, w, fmt.Sprintf("its arithmetic is %q, and the job's is %q, so their bits would differ: "+
			"use a worker with the job's software and kind of processor, or start over with --fresh", w.standing.Probe, j.Probe))
	case w.in(pb.Standing_HALTED) && j.seats(w):
		m.halted(j, w)
	case w.in(pb.Standing_HALTED):
		j.gatherUntil = m.now + m.gatherTime()
	}
}

// matchProbe reports whether a worker's outside arithmetic is the job's, which the first to report one decides.
func (m *Machine) matchProbe(j *run, probe string) bool {
	if j.Probe == "" && probe != "" {
		j.Probe = probe
		m.saveJob(j)
	}
	return probe == "" || probe == j.Probe
}

// disqualify keeps a job from a member that cannot prepare it.
func (m *Machine) disqualify(j *run, w *member, cause string) {
	if w.unfit == nil {
		w.unfit = map[string]string{}
	}
	w.unfit[j.Ticket], m.unscheduled = cause, true
	w.noteAbility()
	m.warn(j, fmt.Sprintf("worker %s cannot prepare the job: %s", w.Id, firstLine(cause)))
}

// StreamClosed means that a member is dead.
type StreamClosed struct{ Member string }

func (ev StreamClosed) apply(m *Machine) error {
	if w := m.members[ev.Member]; w != nil {
		m.evict(w, "its stream closed")
	}
	return nil
}

func (m *Machine) evictSilent() {
	var silent []*member
	for _, w := range m.sorted {
		if m.now-w.heard >= m.config.DeadAfter && (!w.absent || m.now >= m.redialUntil) {
			silent = append(silent, w)
		}
	}
	for _, w := range silent {
		m.evict(w, fmt.Sprintf("it was silent for %s", m.config.DeadAfter))
	}
}

func (m *Machine) evict(w *member, reason string) {
	delete(m.members, w.Id)
	m.write(membersKey+w.Id, nil)
	m.effects.Evicted = append(m.effects.Evicted, Eviction{w.Id, reason})
	m.sorted, m.unscheduled = withoutMember(m.sorted, w), true
	if w.absent {
		m.absent--
	}
	j := w.job
	if j == nil {
		return
	}
	if j.seats(w) && !j.isolated() {
		m.bench.flapped(w.Address, m.now)
	}
	m.died(j, w)
	if j.seats(w) {
		m.unseat(j, w, reasonLost)
	}
	m.assign(w, nil)
}
