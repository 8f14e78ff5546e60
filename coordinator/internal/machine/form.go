package machine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// gatherTime is how long a job's first ring waits for the next worker to get ready.
// Local workers are sure to come, however busy the machine is.
func (m *Machine) gatherTime() time.Duration {
	if m.config.LocalWorkers > 0 {
		return 10 * time.Second
	}
	return 2 * time.Second
}

// gather makes a job wait briefly for workers on their way, so that it starts with one ring and not one for each.
func (m *Machine) gather(j *run, reason string) {
	j.stage, j.reason, j.gatherUntil, j.checkpointed = gathering, reason, m.now+m.gatherTime(), m.now
	j.waitingFor, j.progressAt = "", time.Time{}
	m.unscheduled = true
	m.touch(j)
}

// expectsMore reports whether a worker is likely to be ready for the job soon.
func (m *Machine) expectsMore(j *run, ready int) bool {
	prepared := 0
	for _, w := range j.members {
		if w.wanted == j && w.in(pb.Standing_HALTED) {
			prepared++
		}
	}
	if m.absent > 0 || prepared < j.lot.dealt+j.lot.spares {
		return true
	}
	for _, k := range m.kinds {
		if !k.members[0].canRun(j) {
			ready += len(k.members)
		}
	}
	return ready < m.config.LocalWorkers
}

// usable returns the members that could sit in the job's next ring.
func (m *Machine) usable(j *run) []*member {
	ready := slices.DeleteFunc(slices.Clone(j.members), func(w *member) bool {
		return w.wanted != j || !j.seats(w) && !w.in(pb.Standing_HALTED)
	})
	if trusted := slices.DeleteFunc(slices.Clone(ready), m.benched); len(trusted) > 0 {
		return trusted
	}
	return ready // better a benched worker than none
}

// start is the state that a ring starts from.
type start struct {
	step    int64
	digest  string
	holders []*member
	stored  bool
}

// newestState picks the highest step in the current lineage, a checkpoint included.
// It returns false if it found replicas that disagree, and rolled the job back.
func (m *Machine) newestState(j *run, usable []*member) (start, bool) {
	digests := map[int64]map[string]string{}
	note := func(who string, step int64, digest string) {
		if digests[step] == nil {
			digests[step] = map[string]string{}
		}
		digests[step][who] = digest
	}
	var newest start
	if c := j.newest(); c != nil {
		newest = start{step: c.Step, digest: c.Digest, stored: true}
		note("the checkpoint", c.Step, c.Digest)
	}
	for _, w := range j.members {
		if !j.holds(w) {
			continue
		}
		held := w.standing.Holding
		note(w.Id, held.Step, held.Digest)
		if m.benched(w) && !slices.Contains(usable, w) {
			continue // others may be unable to reach it
		}
		if held.Step > newest.step {
			newest = start{step: held.Step, digest: held.Digest}
		}
		if held.Step == newest.step {
			newest.holders = append(newest.holders, w)
		}
	}
	for _, step := range slices.Sorted(maps.Keys(digests)) {
		if !agree(digests[step]) {
			m.rollBack(j, step, digests[step])
			return start{}, false
		}
	}
	return newest, true
}

// form starts the next ring of a job that has none, or says what it waits for.
func (m *Machine) form(j *run) {
	if slices.ContainsFunc(j.members, (*member).inRing) {
		return // it has been told to halt, and may hold the newest state
	}
	usable := m.usable(j)
	pausing := func(step int64) bool { return j.PauseAt != nil && *j.PauseAt <= step }
	if j.stage == gathering && m.now < j.gatherUntil && m.expectsMore(j, len(usable)) {
		return
	}
	j.stage = waiting
	from, ok := m.newestState(j, usable)
	if !ok {
		return
	}
	unsaved := from.step > j.newest().GetStep()
	switch {
	case from.step == 0 && len(j.Checkpoints) > 0:
		m.fail(j, "every checkpoint is missing or damaged: put one back, or start over with --fresh")
	case pausing(from.step) && !unsaved:
		j.Tally.Step = from.step
		m.setPhase(j, pb.JobRecord_PAUSED)
	case len(usable) >= j.spec.Workers.Min:
		m.startRing(j, from, usable, j.PauseAt)
	case unsaved:
		// Too few to train, so those that hold the state only checkpoint it.
		m.startRing(j, from, from.holders, new(from.step))
	default:
		m.wait(j, from.step, usable)
	}
}

func (m *Machine) startRing(j *run, from start, members []*member, stopAt *int64) {
	if j.Tally.FirstStep == nil {
		j.Tally.FirstStep, j.Tally.EvaluatedStep = new(from.step), from.step-1
	}
	j.Tally.StepsRedone += max(0, j.Tally.Step-from.step)
	j.Tally.Step = from.step
	j.speed.ringChanged(j.reason, len(j.ring.Workers))
	j.ring = &pb.RingRecord{
		Format: recordFormat, Generation: j.ring.Generation + 1, Lineage: j.Lineage,
		Step: from.step, Reason: j.reason, Workers: j.apportion(members), StopAt: stopAt,
	}
	form := &pb.Form{Ring: j.ring, Digest: from.digest, Stored: from.stored, CheckpointAge: durationpb.New(m.now - j.checkpointed)}
	for _, w := range from.holders {
		form.Sources = append(form.Sources, w.seat())
	}
	m.seat(j)
	m.saveJob(j)
	m.saveRing(j)
	for _, w := range j.seated {
		w.orders++
		m.order(w, &pb.Order{Kind: &pb.Order_Form{Form: form}})
	}
}

// seat puts the members that the job's ring names into it, and announces it.
func (m *Machine) seat(j *run) {
	j.stage, j.waitingFor, j.gently = training, "", true
	j.votes = map[int64]map[string]string{}
	for _, seat := range j.ring.Workers {
		w := m.members[seat.Id]
		w.seatedIn = j
		w.standing = &pb.Standing{Stage: pb.Standing_HEALING, Ticket: j.Ticket, Generation: j.ring.Generation, Leaving: w.standing.Leaving}
		w.pace.restart(j.ring.Step)
		j.seated = append(j.seated, w)
	}
	m.announce(j, &pb.Event{Kind: &pb.Event_Ring{Ring: &pb.RingEvent{
		Generation: j.ring.Generation, Step: j.ring.Step, Reason: j.ring.Reason, Workers: j.ring.Workers,
	}}})
}

func (w *member) seat() *pb.Seat {
	return &pb.Seat{Id: w.Id, Host: w.Host, Pid: w.Pid, Address: w.Address}
}

// apportion deals the job's shards to the fastest of the members so that they
// finish together. Those left with none are spares.
func (j *run) apportion(members []*member) []*pb.Seat {
	members = slices.Clone(members)
	unseated := func(w *member) int {
		if slices.ContainsFunc(j.ring.Workers, func(s *pb.Seat) bool { return s.Id == w.Id }) {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(members, func(a, b *member) int {
		return cmp.Or(cmp.Compare(a.pace.cost(), b.pace.cost()), cmp.Compare(unseated(a), unseated(b)))
	})
	members = members[:min(len(members), j.capacity())]
	if len(members) == 0 {
		return nil
	}
	counts := map[*member]int{}
	required := members[:min(len(members), j.spec.Workers.Min)]
	for _, w := range required {
		counts[w] = 1
	}
	slices.SortFunc(members, byID)
	for range j.spec.Shards - len(required) {
		counts[slices.MinFunc(members, func(a, b *member) int {
			return cmp.Compare(float64(counts[a]+1)*a.pace.cost(), float64(counts[b]+1)*b.pace.cost())
		})]++
	}

	var seats []*pb.Seat
	shard := int32(0)
	for _, w := range members {
		seat := w.seat()
		for range counts[w] {
			seat.Shards = append(seat.Shards, shard)
			shard++
		}
		if len(seat.Shards) > 0 {
			seats = append(seats, seat)
		}
	}
	return seats
}

// wait says why a job has too few workers, or fails one that no worker can prepare.
func (m *Machine) wait(j *run, step int64, usable []*member) {
	if j.lot.able == 0 && (j.Tally.FirstStep == nil || m.config.LocalWorkers > 0) {
		for _, k := range m.kinds {
			if cause, unfit := k.members[0].unfit[j.Ticket]; unfit {
				m.fail(j, "no worker can prepare the job: "+cause)
				return
			}
		}
	}
	if j.Tally.FirstStep != nil {
		j.reason = reasonJoin
	}
	// The tally keeps its step: a worker that holds it may come back, and then nothing is redone.
	j.progressAt = time.Time{}
	if reason := m.whyWaiting(j, usable); reason != j.waitingFor {
		j.waitingFor = reason
		m.announce(j, &pb.Event{Kind: &pb.Event_Waiting{Waiting: &pb.WaitingEvent{Reason: reason, Step: step}}})
	}
}
