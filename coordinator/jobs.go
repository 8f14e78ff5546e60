package coordinator

import (
	"context"
	"regexp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/internal/rpc"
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
	// No deletion may come between a look at the store and the record that relies on it.
	pins := []string{wholeJob(spec.Name)}
	for _, id := range spec.Files() {
		pins = append(pins, contentFolder+id)
	}
	release, err := t.sweeper.await(ctx, pinning, pins...)
	if err != nil {
		return nil, err
	}
	defer release()

	submitted := machine.Submitted{Request: request, Spec: spec, At: time.Now()}
	var active bool
	if err := t.read(func(m *machine.Machine) error {
		submitted.Folder, active = m.Folder(spec.Name)
		return m.Room(spec)
	}); err != nil {
		return nil, err
	}
	for _, id := range spec.Files() {
		reply, err := s.HasFile(ctx, rpc.ContentFile(id))
		if err != nil {
			return nil, err
		}
		if !reply.Present {
			return nil, status.Errorf(codes.Aborted, "the job's file %s is not in the coordinator's store: upload it", id)
		}
	}
	// A local run's folder is the store itself. Otherwise the name is new, or etcd has been lost.
	if submitted.Folder == "" && s.Local == nil {
		keys, err := s.Store.List(ctx, spec.Name+machine.AsideMark)
		if err != nil {
			return nil, storeError(err)
		}
		submitted.Folder = machine.NewestFolder(spec.Name, keys)
	}
	if !active {
		if submitted.Found, err = job.Inspect(ctx, s.Store, submitted.Folder); err != nil {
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

// Delete implements pb.CoordinatorServer.
func (s *server) Delete(_ context.Context, request *pb.DeleteRequest) (*pb.DeleteReply, error) {
	t, err := s.leading()
	if err != nil {
		return nil, err
	}
	if err := t.apply(machine.Doomed{Job: request.Job}); err != nil {
		return nil, err
	}
	if err := t.sweeper.erase(request.Job); t.ctx.Err() != nil {
		return nil, errNotLeader
	} else if err != nil {
		return nil, status.Errorf(codes.Internal, "the coordinator's store failed (%v), so the job will be deleted once that is mended", err)
	}
	return &pb.DeleteReply{}, nil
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
