package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// maxQueuedOrders is far more than a live worker ever has unread.
	maxQueuedOrders = 4096
	// checkTime is what the check of an address may take longer for each other under way, so that a crowd is not blamed for its size.
	checkTime = 20 * time.Millisecond
)

// session is the leader's end of one worker's stream.
type session struct {
	id  string
	end context.CancelCauseFunc

	mu     sync.Mutex
	orders []*pb.Order
	// queued has a token while there are orders.
	queued chan struct{}
}

// send never blocks, so a stuck worker holds up no other.
func (s *session) send(order *pb.Order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.orders) == maxQueuedOrders {
		s.close("it is not reading its orders")
	} else if s.orders = append(s.orders, order); len(s.orders) == 1 {
		s.queued <- struct{}{}
	}
}

// takeOrders is for whoever has taken the token.
func (s *session) takeOrders() (orders []*pb.Order) {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders, s.orders = s.orders, nil
	return orders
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
	own := &session{id: hello.Member.Id, queued: make(chan struct{}, 1), end: end}
	if err = s.checkAddress(stream.Context(), t, hello.Member); err == nil {
		err = t.ask(request{event: machine.Joined{Hello: hello}, from: own})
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
				t.post(request{event: machine.StreamClosed{Member: own.id}, from: own})
				return
			}
			t.post(request{event: machine.Reported{Member: own.id, Report: report, At: time.Now()}, from: own})
		}
	}()
	heartbeat := time.NewTicker(s.DeadAfter / rpc.Heartbeats)
	defer heartbeat.Stop()
	// The first heartbeat tells the worker that it is admitted.
	beat := []*pb.Order{{}}
	for orders := beat; ; {
		for _, order := range orders {
			if err := stream.Send(order); err != nil {
				return err
			}
		}
		select {
		case <-own.queued:
			orders = own.takeOrders()
		case <-heartbeat.C:
			orders = beat
		case <-ctx.Done():
			if t.ctx.Err() != nil {
				return errNotLeader
			}
			return context.Cause(ctx)
		}
	}
}

// checkAddress makes sure that a worker can be reached where it says, before a ring depends on it.
func (s *server) checkAddress(ctx context.Context, t *term, member *pb.MemberRecord) error {
	var checked bool
	if err := t.read(func(m *machine.Machine) error { checked = m.Awaits(member); return nil }); err != nil || checked {
		return err
	}
	defer s.checking.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, s.DeadAfter+time.Duration(s.checking.Add(1)-1)*checkTime)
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
