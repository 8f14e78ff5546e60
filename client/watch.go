package client

import (
	"context"
	"errors"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// Watch passes a job's events to see, recent past ones first, until the job
// ends. It returns the result, or a *Failure. Once it has reached the cluster,
// it waits for a lost leader for as long as ctx lasts.
func (c *Client) Watch(ctx context.Context, name string, see func(*pb.Event)) (*pb.Result, error) {
	w := watcher{request: &pb.WatchRequest{Job: name}, see: see}
	for {
		err := c.cluster.Call(ctx, patience, func(leader *rpc.Leader) error { return w.follow(ctx, leader) })
		if !w.reached || !errors.Is(err, ErrUnreachable) {
			return w.result, plain(err)
		}
		if !w.lost {
			w.lost = true
			see(&pb.Event{Time: timestamppb.Now(), Kind: &pb.Event_Warning{Warning: &pb.WarningEvent{Message: "still trying: " + err.Error()}}})
		}
	}
}

type watcher struct {
	request       *pb.WatchRequest
	see           func(*pb.Event)
	reached, lost bool
	generation    int64
	result        *pb.Result
}

func (w *watcher) follow(ctx context.Context, leader *rpc.Leader) error {
	w.reached, w.lost = true, false
	stream, err := leader.Watch(ctx, w.request)
	if err != nil {
		return err
	}
	for {
		sighting, err := stream.Recv()
		if err != nil {
			return err
		}
		w.request = &pb.WatchRequest{Job: w.request.Job, Feed: sighting.Feed, Sequence: sighting.Sequence}
		event := sighting.Event
		if ring := event.GetRing(); ring != nil {
			if ring.Generation == w.generation {
				continue // a new leader announces the ring that it adopts
			}
			w.generation = ring.Generation
		}
		if event.GetKind() == nil {
			continue // from a newer release
		}
		w.see(event)
		if failed := event.GetFailed(); failed != nil {
			return &Failure{errors.New(failed.Error)}
		}
		if w.result = event.GetDone(); w.result != nil {
			return nil
		}
	}
}
