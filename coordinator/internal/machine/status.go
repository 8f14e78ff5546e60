package machine

import (
	"strings"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// Status describes the members and the named job, or every job if name is "".
func (m *Machine) Status(name string) (*pb.ClusterStatus, error) {
	jobs := m.jobs
	if j := m.byName[name]; j != nil {
		jobs = []*run{j}
	} else if name != "" {
		return nil, m.Has(name)
	}
	status := &pb.ClusterStatus{}
	for _, j := range jobs {
		status.Jobs = append(status.Jobs, m.jobStatus(j))
	}
	for _, w := range m.sorted {
		described := &pb.MemberStatus{Id: w.Id, Host: w.Host, Pid: w.Pid, Address: w.Address, Threads: w.Threads, State: m.memberState(w)}
		if w.job != nil {
			described.Job = w.job.Name
		}
		status.Members = append(status.Members, described)
	}
	return status, nil
}

func (m *Machine) jobStatus(j *run) *pb.JobStatus {
	status := &pb.JobStatus{
		Name: j.Name, State: j.state(), Step: j.Tally.Step, Steps: j.spec.Steps, Loss: j.Tally.Loss,
		SamplesPerS: j.samplesPerSecond(), Optimizer: j.optimizer, RunId: j.runID,
		Generation: j.ring.Generation, Result: j.Result, Priority: int32(j.spec.Priority),
	}
	if j.Result != nil {
		status.Step, status.Loss, status.SamplesPerS = j.Result.Step, j.Result.Loss, j.Result.SamplesPerS
	}
	if c := j.newest(); c != nil {
		status.Checkpoint = &pb.CheckpointEvent{Step: c.Step, Digest: c.Digest}
	}
	note := func(text string) {
		if text != "" {
			status.Notes = append(status.Notes, text)
		}
	}
	switch {
	case !j.active():
		note(j.Error)
	case len(j.seated) == 0:
		note(j.waitingFor)
	default:
		status.Workers, status.Times = j.ring.Workers, j.times()
		note(j.speed.note(len(j.ring.Workers)))
		status.Notes = append(status.Notes, m.lacking(j)...)
	}
	return status
}

func (j *run) state() string {
	switch {
	case !j.active():
		return strings.ToLower(j.Phase.String())
	case j.PauseAt != nil && *j.PauseAt <= j.Tally.Step:
		return "pausing"
	case len(j.seated) == 0:
		return "waiting"
	}
	return "running"
}

func (m *Machine) memberState(w *member) string {
	switch {
	case w.absent:
		return "absent"
	case w.standing.Leaving:
		return "leaving"
	case w.stuck:
		return "stuck"
	case w.seatedIn != nil:
		return "training"
	case w.in(pb.Standing_PREPARING):
		return "preparing"
	case m.benched(w):
		return "benched"
	case w.job == nil:
		return "idle"
	}
	return "spare"
}
