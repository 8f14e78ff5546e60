package machine

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/job"
)

// The limits of a cluster, which docs/sharing.md states.
const (
	// MaxMembers bounds what one leader keeps in memory and in etcd.
	MaxMembers = 4096
	// maxMemberBytes bounds what a worker says of itself.
	maxMemberBytes = 16 << 10
	// maxJobs includes those that have ended, and maxUnfinished is the others.
	maxJobs       = 10000
	maxUnfinished = 1000
	// With maxSpecBytes and maxKept, a job's record fits in one request to etcd, even if every byte must be escaped.
	maxSpecBytes = 256 << 10
	maxKept      = 5000
	// maxAllSpecsBytes bounds what a new leader must read.
	maxAllSpecsBytes = 64 << 20
)

// Room returns an error unless the cluster can take the job.
func (m *Machine) Room(spec *job.Spec) error {
	size := len(spec.Marshal())
	jobs, unfinished, allSpecs := 1, 1, size
	for _, j := range m.jobs {
		if j.Name == spec.Name {
			continue
		}
		jobs, allSpecs = jobs+1, allSpecs+len(j.Spec)
		if !j.ended() {
			unfinished++
		}
	}
	const tidy = "remove some that have ended with `coord delete JOB`"
	switch old := m.byName[spec.Name]; {
	case size > maxSpecBytes:
		return status.Errorf(codes.InvalidArgument, "the job's spec has %d bytes, and the limit is %d: use fewer layers or options", size, maxSpecBytes)
	case spec.Checkpoint.Keep > maxKept:
		return status.Errorf(codes.InvalidArgument, "checkpoint.keep is %d, and the limit is %d: lower it", spec.Checkpoint.Keep, maxKept)
	case old != nil && old.deleting():
		return status.Errorf(codes.FailedPrecondition, "job %s is still being deleted: wait for `coord delete %[1]s` to finish, or use another name", spec.Name)
	case unfinished > maxUnfinished:
		return status.Errorf(codes.ResourceExhausted, "the cluster is at its limit of %d unfinished jobs: wait for one to end, or cancel one", maxUnfinished)
	case jobs > maxJobs:
		return status.Errorf(codes.ResourceExhausted, "the cluster is at its limit of %d jobs: %s", maxJobs, tidy)
	case allSpecs > maxAllSpecsBytes:
		return status.Errorf(codes.ResourceExhausted, "the specs of the cluster's jobs are at their limit of %d MiB: %s", maxAllSpecsBytes>>20, tidy)
	}
	return nil
}
