package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// maxQueuedOrders is far more than a live worker ever has unread.
const maxQueuedOrders = 4096

// session is the leader's end of one worker's stream.
type session struct {
	id     string
	orders chan *pb.Order
	end    context.CancelCauseFunc
}

// send never blocks, so a stuck worker holds up no other.
func (s *session) send(order *pb.Order) {
	select {
	case s.orders <- order:
	default:
		s.close("it is not reading its orders")
	}
}

func (s *session) close(reason string) {
	s.end(status.Errorf(codes.Unavailable, "evicted, because %s", reason))
}

// Session implements pb.CoordinatorServer.
func (s *server) Session(stream pb.Coordinator_SessionServer) error {
	t, err := s.leading()
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	hello := first.GetHello()
	if hello.GetMember() == nil {
		return status.Error(codes.InvalidArgument, "a session must open with Hello")
	}
	ctx, end := context.WithCancelCause(t.ctx)
	defer end(nil)
	own := &session{id: hello.Member.Id, orders: make(chan *pb.Order, maxQueuedOrders), end: end}
	if err = s.checkAddress(stream.Context(), hello.Member); err == nil {
		err = t.join(own, hello)
	}
	if err != nil {
		s.Log.Warn("worker refused", zap.String("worker", own.id), zap.String("because", status.Convert(err).Message()))
		return err
	}
	s.Log.Info("worker joined", zap.String("worker", own.id), zap.String("address", hello.Member.Address))

	go func() {
		for {
			report, err := stream.Recv()
			if err != nil {
				t.applyFrom(own, machine.StreamClosed{Member: own.id})
				return
			}
			t.applyFrom(own, machine.Reported{Member: own.id, Report: report, At: time.Now()})
		}
	}()
	heartbeat := time.NewTicker(s.DeadAfter / rpc.Heartbeats)
	defer heartbeat.Stop()
	// The first heartbeat tells the worker that it is admitted.
	for order := (&pb.Order{}); stream.Send(order) == nil; {
		select {
		case order = <-own.orders:
		case <-heartbeat.C:
			order = &pb.Order{}
		case <-ctx.Done():
			if t.ctx.Err() != nil {
				return errNotLeader
			}
			return context.Cause(ctx)
		}
	}
	return nil
}

// checkAddress makes sure that a worker can be reached where it says, before a ring depends on it.
func (s *server) checkAddress(ctx context.Context, member *pb.MemberRecord) error {
	ctx, cancel := context.WithTimeout(ctx, s.DeadAfter)
	defer cancel()
	id, err := rpc.Identify(ctx, s.key, s.Dial, member.Address)
	if err == nil && id != member.Id {
		err = errors.New("another worker answers there")
	}
	if err != nil {
		return status.Error(codes.NotFound, fmt.Sprintf(
			"the coordinator cannot reach this worker at %s (%v): open that port, or give --advertise an address that other machines can reach", member.Address, err))
	}
	return nil
}

// join admits a worker, in place of its earlier stream if the end of that went unnoticed.
func (t *term) join(s *session, hello *pb.Hello) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sessions[s.id] != nil {
		if err := t.applyLocked(machine.StreamClosed{Member: s.id}); err != nil {
			return err
		}
	}
	t.sessions[s.id] = s
	err := t.applyLocked(machine.Joined{Hello: hello})
	if err != nil {
		delete(t.sessions, s.id)
	}
	return err
}

// applyFrom applies an event of a session, unless its worker has since been evicted.
func (t *term) applyFrom(s *session, ev machine.Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sessions[s.id] == s {
		_ = t.applyLocked(ev)
	}
}
