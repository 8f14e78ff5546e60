package worker

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/torch"
	"github.com/lockstep/lockstep/optim"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/train"
)

// leaveLimit is how long a leaving worker waits to be dismissed: a little less than Kubernetes waits for it.
const leaveLimit = 25 * time.Second

// session is a worker's stream to one leader.
type session struct {
	*worker
	leader *rpc.Leader
	stream pb.Coordinator_SessionClient
	// orders counts the Prepare and Form orders so far.
	orders  int64
	leaving bool
	// stuck is as the leader last heard.
	stuck bool
}

// serve obeys a leader until the stream ends, or until it dismisses the worker after leave has ended.
// The task runs on regardless, so a ring trains on between two leaders.
func (w *worker) serve(leave context.Context, leader *rpc.Leader) error {
	address, err := w.address(leader)
	if err != nil {
		return fatal{err}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(leave))
	defer cancel()
	s := &session{worker: w, leader: leader}
	if s.stream, err = leader.Session(ctx); err != nil {
		return err
	}
	if err := s.hello(address); err != nil {
		return err
	}
	deadAfter := leader.DeadAfter.AsDuration()
	leader.DropAfter(deadAfter)

	orders, ended := make(chan *pb.Order), make(chan error, 1)
	go func() {
		for {
			order, err := s.stream.Recv()
			if err != nil {
				ended <- err
				return
			}
			select {
			case orders <- order:
			case <-ctx.Done():
			}
		}
	}()
	heartbeat := time.NewTicker(deadAfter / rpc.Heartbeats)
	defer heartbeat.Stop()
	asked, overdue := leave.Done(), (<-chan time.Time)(nil)
	for {
		select {
		case order := <-orders:
			if order.GetDismiss() != nil {
				w.Log.Info("left the cluster")
				return nil
			}
			s.obey(order)
		case report := <-w.reports.queue:
			s.send(report)
		case standing := <-w.task.news():
			if standing == nil {
				w.standing = w.prepare(&pb.Prepare{})
				return model.ErrLost
			}
			s.stand(standing)
		case <-heartbeat.C:
			s.beat()
		case <-asked:
			s.leaving, asked, overdue = true, nil, time.After(leaveLimit)
			s.stand(w.standing)
		case <-overdue:
			w.Log.Warn("leaving without waiting any longer for the job")
			return nil
		case err := <-ended:
			return err
		}
	}
}

// hello asks for admission, and returns once it is granted.
func (s *session) hello(address string) error {
	for len(s.task.news()) > 0 {
		if s.standing = <-s.task.news(); s.standing == nil {
			s.standing = s.prepare(&pb.Prepare{})
		}
	}
	s.send(&pb.Report{Kind: &pb.Report_Hello{Hello: &pb.Hello{
		Protocol: pb.Protocol, Numerics: tensor.Numerics, Probe: train.Probe(), Standing: s.standing,
		Member: &pb.MemberRecord{
			Id: s.ID, Host: s.host, Pid: int32(os.Getpid()), Address: address, Threads: int32(s.Threads),
			Optimizers: optim.Names(), Models: runnableModels(),
		},
	}}})
	if _, err := s.stream.Recv(); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	} else if err != nil {
		return err
	}
	s.admitted = true
	s.Log.Info("joined", zap.Stringer("leader", s.leader.RemoteAddr()), zap.String("address", address))
	s.flush()
	// The last leader may have died before it acted on this.
	if vote := s.reports.lastVote.Load(); vote != nil {
		s.send(vote)
	}
	return nil
}

// beat shows that the worker is alive, and says if it has become stuck or come free.
func (s *session) beat() {
	if s.task.stuck() == s.stuck {
		s.send(&pb.Report{})
		return
	}
	if s.stand(s.standing); s.stuck {
		s.Log.Warn("the last job's model has not returned, so this worker takes no job: restart it if that lasts")
	}
}

// runnableModels leaves out torch unless this process may run Python.
func runnableModels() []string {
	return slices.DeleteFunc(model.Names(), func(name string) bool { return name == torch.Name && torch.Allowed().Path == "" })
}

// send leaves errors to Recv, which says why the stream ended.
func (s *session) send(report *pb.Report) { _ = s.stream.Send(report) }

func (s *session) flush() {
	for len(s.reports.queue) > 0 {
		s.send(<-s.reports.queue)
	}
}

// stand records a new standing and reports it, after all that led up to it.
func (s *session) stand(standing *pb.Standing) {
	s.standing = standing
	s.flush()
	sent := proto.CloneOf(standing)
	s.stuck = s.task.stuck()
	sent.Orders, sent.Leaving, sent.Stuck = s.orders, s.leaving, s.stuck
	s.send(&pb.Report{Kind: &pb.Report_Standing{Standing: sent}})
}

func (s *session) obey(order *pb.Order) {
	switch order := order.Kind.(type) {
	case *pb.Order_Prepare:
		s.orders++
		s.stand(s.prepare(order.Prepare))
	case *pb.Order_Form:
		s.orders++
		s.stand(s.form(order.Form, s.leader))
	case *pb.Order_Halt:
		s.task.halt(order.Halt.Gently)
	case *pb.Order_Agreed:
		if s.job != nil {
			s.job.uploads.agree(order.Agreed)
		}
	}
}

const (
	// maxReports bounds what waits for a leader. Past it reports are dropped, which only skips events and checkpoints.
	maxReports = 1024
	// maxProgressReports leaves most of that room for votes and evaluations.
	maxProgressReports = 16
)

// reports carries what the training loop has to say to the session, without ever making it wait.
type reports struct {
	queue    chan *pb.Report
	lastVote atomic.Pointer[pb.Report]
}

func newReports() *reports { return &reports{queue: make(chan *pb.Report, maxReports)} }

func (r *reports) add(report *pb.Report) {
	if report.GetVote() != nil {
		r.lastVote.Store(report)
	}
	select {
	case r.queue <- report:
	default:
	}
}

// crowded reports whether progress should be left unsaid for now.
func (r *reports) crowded() bool { return len(r.queue) >= maxProgressReports }
