// Package client submits jobs to a cluster, steers them and watches them.
// Every call finds the leading coordinator by itself, and outlasts a failover.
package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// patience is how long a call looks for a leader. A failover takes some 4 s.
	patience = 10 * time.Second
	// exportTries allows for a running job that replaces its checkpoint meanwhile.
	exportTries = 5
	submitTries = 5
)

// ErrUnreachable is wrapped by the error of a call that found no leader.
var ErrUnreachable = rpc.ErrUnreachable

// Failure is the error of a job that was accepted, and then did not end well.
type Failure struct{ Err error }

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }

// Config says how to reach a cluster.
type Config struct {
	// Addresses lists the coordinators.
	Addresses []string
	Token     string
	// Dial replaces TCP, in simulations.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// Client is safe for concurrent use, and holds no connection between calls.
type Client struct{ cluster *rpc.Cluster }

// New checks config. It does not connect.
func New(config Config) (*Client, error) {
	key, err := trust.NewKey(config.Token)
	if err != nil {
		return nil, err
	}
	cluster, err := rpc.NewCluster(config.Addresses, key, config.Dial)
	return &Client{cluster}, err
}

func call[Reply any](ctx context.Context, c *Client, fn func(*rpc.Leader) (Reply, error)) (reply Reply, err error) {
	err = c.cluster.Call(ctx, patience, func(leader *rpc.Leader) (err error) {
		reply, err = fn(leader)
		return err
	})
	return reply, plain(err)
}

// plain drops gRPC's wrapping from a refusal, whose message is written for people.
func plain(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return errors.New(s.Message())
	}
	return err
}

// Submission is a job to run.
type Submission struct {
	Spec *job.Spec
	// Cache holds the files that Spec names.
	Cache *data.Cache
	// Fresh starts over, setting aside an earlier run of the same name.
	Fresh bool
	// PauseAt, if set, pauses the job once it has done so many steps.
	PauseAt *int64
}

// Submit uploads what the cluster lacks of a job's files, and starts or resumes the job.
func (c *Client) Submit(ctx context.Context, s Submission) (*pb.JobStatus, error) {
	request := &pb.SubmitRequest{Spec: string(s.Spec.Marshal()), Fresh: s.Fresh, PauseAt: s.PauseAt, Ticket: strings.ToLower(rand.Text()[:12])}
	return call(ctx, c, func(leader *rpc.Leader) (*pb.JobStatus, error) {
		// The first try is refused for any limit before a byte of data is sent. A later
		// one lacks a file only if it was deleted with another job in the meantime.
		for try := 1; ; try++ {
			reply, err := leader.Submit(ctx, request)
			if status.Code(err) != codes.Aborted || try == submitTries {
				return reply, err
			}
			for _, id := range s.Spec.Files() {
				if err := upload(ctx, leader, s.Cache, id); err != nil {
					return nil, err
				}
			}
		}
	})
}

func upload(ctx context.Context, leader *rpc.Leader, cache *data.Cache, id string) error {
	if reply, err := leader.HasFile(ctx, rpc.ContentFile(id)); err != nil || reply.Present {
		return err
	}
	path, err := cache.Path(id)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content := rpc.ContentFile(id)
	content.Size = uint64(info.Size())
	if err := rpc.CheckSize(content.Size); err != nil {
		return err
	}
	return leader.Put(ctx, content, file)
}

func (c *Client) steer(ctx context.Context, name string, action pb.SteerRequest_Action) (*pb.JobStatus, error) {
	return call(ctx, c, func(leader *rpc.Leader) (*pb.JobStatus, error) {
		return leader.Steer(ctx, &pb.SteerRequest{Job: name, Action: action})
	})
}

// Pause orders a job to checkpoint and free its workers. It returns once the order is recorded.
func (c *Client) Pause(ctx context.Context, name string) (*pb.JobStatus, error) {
	return c.steer(ctx, name, pb.SteerRequest_PAUSE)
}

// Resume lets a paused job go on.
func (c *Client) Resume(ctx context.Context, name string) (*pb.JobStatus, error) {
	return c.steer(ctx, name, pb.SteerRequest_RESUME)
}

// Cancel ends a job at once. Its checkpoints stay, and submitting it again resumes it.
func (c *Client) Cancel(ctx context.Context, name string) (*pb.JobStatus, error) {
	return c.steer(ctx, name, pb.SteerRequest_CANCEL)
}

// Delete removes a job that has ended, with its checkpoints, its set-aside runs, its history and any data that no other job uses.
func (c *Client) Delete(ctx context.Context, name string) error {
	again := false
	_, err := call(ctx, c, func(leader *rpc.Leader) (*pb.DeleteReply, error) {
		reply, err := leader.Delete(ctx, &pb.DeleteRequest{Job: name})
		if again && status.Code(err) == codes.NotFound {
			err = nil // the last try did it, and its answer was lost
		}
		again = true
		return reply, err
	})
	return err
}

// Status describes the members and the named job, or every job if name is "".
func (c *Client) Status(ctx context.Context, name string) (*pb.ClusterStatus, error) {
	return call(ctx, c, func(leader *rpc.Leader) (*pb.ClusterStatus, error) {
		return leader.Status(ctx, &pb.StatusRequest{Job: name})
	})
}

// Metrics returns a job's history of losses and evaluations, as CSV.
func (c *Client) Metrics(ctx context.Context, name string) ([]byte, error) {
	if name == "" {
		return nil, errors.New("name the job to export")
	}
	return call(ctx, c, func(leader *rpc.Leader) ([]byte, error) {
		return leader.GetAll(ctx, &pb.File{Kind: &pb.File_Metrics{Metrics: name}})
	})
}

// Export writes the model of a job's newest checkpoint to path, and returns that checkpoint.
func (c *Client) Export(ctx context.Context, name, path string) (*pb.CheckpointEvent, error) {
	if name == "" {
		return nil, errors.New("name the job to export")
	}
	var newest *pb.CheckpointEvent
	file, err := call(ctx, c, func(leader *rpc.Leader) (file []byte, err error) {
		for range exportTries {
			var cluster *pb.ClusterStatus
			if cluster, err = leader.Status(ctx, &pb.StatusRequest{Job: name}); err != nil {
				return nil, err
			}
			if newest = cluster.Jobs[0].Checkpoint; newest == nil {
				return nil, fmt.Errorf("job %s has no checkpoint yet: wait for one, or pause the job to get one now", name)
			}
			file, err = leader.GetCheckpoint(ctx, name, &pb.Replica{Step: newest.Step, Digest: newest.Digest})
			if status.Code(err) != codes.NotFound {
				break
			}
		}
		return file, err
	})
	if err != nil {
		return nil, err
	}
	if file, err = checkpoint.Export(file); err == nil {
		err = checkpoint.WriteFile(path, bytes.NewReader(file))
	}
	if err != nil {
		return nil, &Failure{fmt.Errorf("cannot save the model as %s: %w", path, err)}
	}
	return newest, nil
}
