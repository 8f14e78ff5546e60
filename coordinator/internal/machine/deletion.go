package machine

import (
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// A job is deleted in three moves, so that any leader can finish what another
// began: its record is marked, the shell removes its files, and the record goes.

func (j *run) deleting() bool { return j.Phase == pb.JobRecord_DELETING }

// Doomed is a user's request to delete a job.
type Doomed struct{ Job string }

func (ev Doomed) apply(m *Machine) error {
	if j := m.byName[ev.Job]; j != nil && j.deleting() {
		return nil
	}
	j, err := m.find(ev.Job)
	switch {
	case err != nil:
		return err
	case m.config.LocalWorkers > 0:
		return status.Error(codes.FailedPrecondition, "a local run keeps its job: remove its folder once it has ended")
	case !j.ended():
		return status.Errorf(codes.FailedPrecondition, "job %s is %s, and only one that has ended can be deleted: `coord cancel %[1]s` first", j.Name, j.state())
	}
	j.Phase = pb.JobRecord_DELETING
	m.saveJob(j)
	m.effects.Deleted = append(m.effects.Deleted, j.Name)
	return nil
}

// Deleting returns the jobs whose files are to be removed, with the content ids that each names.
func (m *Machine) Deleting() map[string][]string {
	jobs := map[string][]string{}
	for _, j := range m.jobs {
		if j.deleting() {
			jobs[j.Name] = j.files
		}
	}
	return jobs
}

// Uses reports whether a job that is not being deleted names a content id.
func (m *Machine) Uses(id string) bool {
	return slices.ContainsFunc(m.jobs, func(j *run) bool { return !j.deleting() && slices.Contains(j.files, id) })
}

// Erased says that the files of a doomed job are gone.
type Erased struct{ Job string }

func (ev Erased) apply(m *Machine) error {
	if j := m.byName[ev.Job]; j != nil && j.deleting() {
		m.remove(j)
	}
	return nil
}

// remove forgets a job.
func (m *Machine) remove(j *run) {
	m.jobs = slices.DeleteFunc(m.jobs, func(other *run) bool { return other == j })
	delete(m.byName, j.Name)
	m.write(jobsKey+j.Name, nil)
	m.write(ringsKey+j.Name, nil)
	j.Phase = pb.JobRecord_CANCELLED
	j.unseatAll()
	m.retire(j)
}
