package machine

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

func (m *Machine) find(name string) (*run, error) {
	if j := m.byName[name]; j != nil && j.deleting() {
		return nil, status.Errorf(codes.NotFound, "job %s is being deleted", name)
	} else if j != nil {
		return j, nil
	}
	if len(m.jobs) == 0 {
		return nil, status.Errorf(codes.NotFound, "there is no job %q, nor any other: submit one", name)
	}
	names := make([]string, len(m.jobs))
	for i, j := range m.jobs {
		names[i] = j.Name
	}
	return nil, status.Error(codes.NotFound, option.Unknown("job", name, names).Error())
}

// Has returns an error unless there is a job of that name.
func (m *Machine) Has(name string) error {
	_, err := m.find(name)
	return err
}

// Submitted asks for a job to be started, or resumed under the rules for running again.
type Submitted struct {
	Request *pb.SubmitRequest
	Spec    *job.Spec
	// Folder is where the store has the job's last run, and Found what it holds there if the job is not running.
	Folder string
	Found  job.Saved
	At     time.Time
}

func (ev Submitted) apply(m *Machine) error {
	name, request := ev.Spec.Name, ev.Request
	old := m.byName[name]
	if old != nil && !old.deleting() && old.Ticket == request.Ticket {
		return nil
	}
	if err := m.Room(ev.Spec); err != nil {
		return err
	}
	j := &run{spec: ev.Spec, ring: &pb.RingRecord{}, JobRecord: &pb.JobRecord{
		Format: recordFormat, Name: name, Ticket: request.Ticket, Lineage: request.Ticket,
		Submitted: timestamppb.New(ev.At), PauseAt: request.PauseAt, Tally: &pb.Tally{},
	}}
	if j.Folder = ev.Folder; old != nil {
		j.Folder = old.Folder
	}
	// A local run sets its own folder aside.
	fresh := request.Fresh || m.config.LocalWorkers == 0 && ev.startsFromOtherWeights(old)
	if fresh && (old != nil || len(ev.Found.Checkpoints) > 0) {
		j.Folder = nextFolder(name, j.Folder, request.Ticket)
	} else if err := j.inherit(old, ev.Found); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	j.Spec = string(j.spec.Marshal())
	j.setSpec(j.spec)

	if old != nil && old.active() && !fresh && old.differsOnlyInShare(j.spec) {
		old.Spec, old.PauseAt = j.Spec, cmp.Or(request.PauseAt, old.PauseAt)
		old.setSpec(j.spec)
		m.saveJob(old)
		m.acquit(old)
		m.touch(old)
		m.unscheduled = true
		return nil
	}
	m.replace(old, j)
	if !fresh {
		for _, damage := range ev.Found.Damaged {
			m.damaged(j, damage.Step, damage.Err.Error())
		}
	}
	if old != nil && old.Result != nil && old.spec.Steps == j.spec.Steps && old.Result.Digest == ev.Found.Good.Digest && !fresh {
		j.Result = proto.CloneOf(old.Result)
		j.Result.StepsRun, j.Result.StepsRedone = 0, 0
		m.setPhase(j, pb.JobRecord_DONE)
		return nil
	}
	m.saveJob(j)
	if j.Tally.Step = j.newest().GetStep(); j.Tally.Step > 0 {
		m.gather(j, reasonResume)
	} else {
		m.gather(j, reasonStart)
	}
	return nil
}

// differsOnlyInShare reports whether the job's workers can train on under spec without being told.
func (j *run) differsOnlyInShare(spec *job.Spec) bool {
	same := *spec
	same.Priority, same.Workers = j.spec.Priority, j.spec.Workers
	return string(same.Marshal()) == j.Spec
}

// startsFromOtherWeights reports whether --from makes this a new run, and not the earlier one resumed.
func (ev Submitted) startsFromOtherWeights(old *run) bool {
	earlier := ev.Found.Spec
	if old != nil {
		earlier = old.spec
	}
	return ev.Spec.From != "" && earlier != nil && earlier.From != ev.Spec.From
}

// inherit takes over the checkpoints of an earlier run, if the job continues it.
// Where etcd has no record of that run, the store's files stand in.
func (j *run) inherit(old *run, found job.Saved) error {
	earlier := found.Spec
	if old == nil {
		for _, c := range found.Checkpoints {
			j.Checkpoints = append(j.Checkpoints, &pb.Checkpoint{Step: c.Step, Digest: c.Digest})
		}
	} else {
		for _, c := range old.Checkpoints {
			j.Checkpoints = append(j.Checkpoints, &pb.Checkpoint{Step: c.Step, Digest: c.Digest})
		}
		// A run that came to nothing is no reason to refuse its correction.
		if len(j.Checkpoints) > 0 || old.Phase != pb.JobRecord_FAILED && old.Phase != pb.JobRecord_CANCELLED {
			earlier = old.spec
		}
	}
	if len(j.Checkpoints) > 0 {
		if found.Spec != nil {
			j.Probe = found.Spec.Probe
		}
		if old != nil {
			j.Probe = cmp.Or(old.Probe, j.Probe)
		}
	}
	if earlier == nil {
		return nil
	}
	return j.spec.Continues(earlier, j.newest().GetStep())
}

// replace puts a new submission in the place of the old one of its name.
func (m *Machine) replace(old, j *run) {
	if old != nil {
		j.ring.Generation = old.ring.Generation
	}
	for _, other := range slices.Clone(m.jobs) {
		if other == old || m.config.LocalWorkers > 0 {
			m.remove(other)
		}
	}
	m.jobs, m.byName[j.Name] = append(m.jobs, j), j
	m.saveRing(j)
	m.effects.Begun = append(m.effects.Begun, j.Name)
}

// Steered is a user's pause, resume or cancel.
type Steered struct{ Request *pb.SteerRequest }

func (ev Steered) apply(m *Machine) error {
	j, err := m.find(ev.Request.Job)
	if err != nil {
		return err
	}
	action := ev.Request.Action
	if action == pb.SteerRequest_CANCEL && j.Phase == pb.JobRecord_CANCELLED {
		return nil
	}
	if j.ended() {
		return status.Errorf(codes.FailedPrecondition, "job %s has ended (it is %s): submit it again to go on", j.Name, j.state())
	}
	switch action {
	case pb.SteerRequest_PAUSE:
		j.PauseAt = new(int64(0))
	case pb.SteerRequest_RESUME:
		j.PauseAt = nil
		m.acquit(j)
		if !j.active() {
			j.Phase = pb.JobRecord_ACTIVE
			m.gather(j, reasonResume)
		}
	case pb.SteerRequest_CANCEL:
		j.Error = "the job was cancelled"
		m.setPhase(j, pb.JobRecord_CANCELLED)
	default:
		return status.Errorf(codes.InvalidArgument, "unknown action %v", action)
	}
	m.saveJob(j)
	m.touch(j)
	return nil
}

func (m *Machine) fail(j *run, cause string) {
	j.Error = cause
	m.setPhase(j, pb.JobRecord_FAILED)
}

func (m *Machine) finish(j *run, last *pb.Replica, end *pb.Ending) {
	j.Tally.Step, j.Tally.Loss = last.Step, end.Loss
	j.Result = &pb.Result{
		Step: last.Step, Digest: last.Digest, Loss: end.Loss, Eval: end.Eval, SamplesPerS: j.samplesPerSecond(),
		StepsRun: last.Step - j.Tally.GetFirstStep() + j.Tally.StepsRedone, StepsRedone: j.Tally.StepsRedone,
	}
	if end.Reason != "" {
		j.Result.Reason = &end.Reason
	}
	m.setPhase(j, pb.JobRecord_DONE)
}

// setPhase takes a job out of training, which frees its members.
func (m *Machine) setPhase(j *run, phase pb.JobRecord_Phase) {
	j.Phase = phase
	m.disband(j)
	m.retire(j)
	m.saveJob(j)
	m.announcePhase(j)
}

// retire has the members forget a job that is no longer active.
func (m *Machine) retire(j *run) {
	j.lot, j.owing, m.unscheduled = lot{}, false, true
	for _, w := range m.sorted {
		if _, unfit := w.unfit[j.Ticket]; unfit {
			delete(w.unfit, j.Ticket)
			w.noteAbility()
		}
	}
}

func (m *Machine) announcePhase(j *run) {
	switch j.Phase {
	case pb.JobRecord_PAUSED:
		m.announce(j, &pb.Event{Kind: &pb.Event_Waiting{Waiting: &pb.WaitingEvent{Reason: "paused", Step: j.newest().GetStep(), Paused: true}}})
	case pb.JobRecord_DONE:
		m.announce(j, &pb.Event{Kind: &pb.Event_Done{Done: j.Result}})
	default:
		m.announce(j, &pb.Event{Kind: &pb.Event_Failed{Failed: &pb.FailedEvent{Error: j.Error}}})
	}
}
