package coordinator

import (
	"context"
	"regexp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// A ticket becomes part of a folder's name.
var ticketPattern = regexp.MustCompile(`^[a-z0-9]{8,32}$`)

// Submit implements pb.CoordinatorServer.
func (s *server) Submit(ctx context.Context, request *pb.SubmitRequest) (*pb.JobStatus, error) {
	t, err := s.leading()
	if err != nil {
		return nil, err
	}
	spec, err := job.Unmarshal([]byte(request.Spec))
	switch {
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	case !ticketPattern.MatchString(request.Ticket):
		return nil, status.Errorf(codes.InvalidArgument, "the ticket must match %s", ticketPattern)
	case request.GetPauseAt() < 0:
		return nil, status.Error(codes.InvalidArgument, "the step to pause at must not be negative")
	}
	for _, id := range spec.Files() {
		reply, err := s.HasFile(ctx, &pb.File{Kind: &pb.File_Content{Content: id}})
		if err != nil {
			return nil, err
		}
		if !reply.Present {
			return nil, status.Errorf(codes.FailedPrecondition, "the job's file %s has not been uploaded", id)
		}
	}

	submitted := machine.Submitted{Request: request, Spec: spec, At: time.Now()}
	var folder string
	var active bool
	if err := t.read(func(m *machine.Machine) error { folder, active = m.Folder(spec.Name); return nil }); err != nil {
		return nil, err
	}
	if !active {
		if submitted.Found, err = job.Inspect(ctx, s.Store, folder); err != nil {
			return nil, storeError(err)
		}
	}
	return t.applyToJob(spec.Name, submitted)
}

// Steer implements pb.CoordinatorServer.
func (s *server) Steer(_ context.Context, request *pb.SteerRequest) (*pb.JobStatus, error) {
	t, err := s.leading()
	if err != nil {
		return nil, err
	}
	return t.applyToJob(request.Job, machine.Steered{Request: request})
}

// applyToJob applies an event, and returns the status of the job that it concerns.
func (t *term) applyToJob(name string, ev machine.Event) (*pb.JobStatus, error) {
	if err := t.apply(ev); err != nil {
		return nil, err
	}
	cluster, err := t.status(name)
	if err != nil {
		return nil, err
	}
	return cluster.Jobs[0], nil
}

// Status implements pb.CoordinatorServer.
func (s *server) Status(_ context.Context, request *pb.StatusRequest) (*pb.ClusterStatus, error) {
	t, err := s.leading()
	if err != nil {
		return nil, err
	}
	cluster, err := t.status(request.Job)
	if err != nil {
		return nil, err
	}
	cluster.Leader = s.address
	return cluster, nil
}

func (t *term) status(job string) (cluster *pb.ClusterStatus, err error) {
	err = t.read(func(m *machine.Machine) (err error) {
		cluster, err = m.Status(job)
		return err
	})
	return cluster, err
}
