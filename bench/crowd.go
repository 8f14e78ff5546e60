package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

// With steps of 200 ms, an extra reports as often as a real worker can, and checkpoints every 30 s.
const (
	extraCheckpointSteps = 150
	extraCheckpointBytes = 64 << 10
)

// extras are workers that say to a coordinator all that real ones do, and train nothing.
type extras struct {
	ctx      context.Context
	key      *trust.Key
	cluster  *rpc.Cluster
	probe    string
	stepTime time.Duration
	running  sync.WaitGroup

	// connected counts those that have a session, dropped the sessions that ended unasked, and refused the hellos that failed.
	connected, dropped, refused atomic.Int64
}

type extra struct {
	*extras
	id, address string
	die         context.CancelFunc
	// formed is when it was last ordered into a ring, in nanoseconds.
	formed atomic.Int64

	standing *pb.Standing
	job      string
	ring     *pb.RingRecord
	step     int64
}

// dialAsRemote hides that a connection is on loopback, so that it stays encrypted as one between machines does.
func dialAsRemote(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	return struct{ net.Conn }{conn}, err
}

// add opens an extra's port. It joins once start is closed.
func (all *extras) add(id string, start <-chan struct{}) *extra {
	l, err := rpc.Listen("127.0.0.1:0")
	check(err)
	port, err := all.key.Serve(l, rpc.IdentityChannel)
	check(err)
	ctx, die := context.WithCancel(all.ctx)
	e := &extra{extras: all, id: id, address: l.Addr().String(), die: die, standing: &pb.Standing{}}
	all.running.Go(func() {
		for callers := port.Channel(rpc.IdentityChannel); ; {
			conn, err := callers.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, id)
			_ = conn.Close()
		}
	})
	all.running.Go(func() {
		defer func() { _ = port.Close() }()
		for <-start; ctx.Err() == nil; rpc.Sleep(ctx, 50*time.Millisecond) {
			if leader, err := all.cluster.Find(ctx); err == nil {
				e.serve(ctx, leader)
				leader.Close()
			}
		}
	})
	return e
}

func (e *extra) serve(ctx context.Context, leader *rpc.Leader) {
	stream, err := leader.Session(ctx)
	if err != nil {
		return
	}
	send := func(report *pb.Report) { _ = stream.Send(report) }
	send(&pb.Report{Kind: &pb.Report_Hello{Hello: &pb.Hello{
		Protocol: pb.Protocol, Numerics: tensor.Numerics, Probe: e.probe, Standing: e.standing,
		Member: &pb.MemberRecord{Id: e.id, Host: e.id, Address: e.address, Optimizers: []string{"adam"}, Models: []string{"sequential"}},
	}}})
	if _, err := stream.Recv(); err != nil {
		if status.Code(err) != codes.Unavailable {
			e.refused.Add(1)
		}
		return
	}
	e.connected.Add(1)
	defer e.connected.Add(-1)
	deadAfter := leader.DeadAfter.AsDuration()
	leader.DropAfter(deadAfter)

	orders := make(chan *pb.Order)
	go func() {
		defer close(orders)
		for order, err := stream.Recv(); err == nil; order, err = stream.Recv() {
			orders <- order
		}
	}()
	heartbeats, steps := time.Tick(deadAfter/rpc.Heartbeats), time.Tick(e.stepTime)
	for obeyed := int64(0); ; {
		select {
		case order, open := <-orders:
			if !open {
				if ctx.Err() == nil {
					e.dropped.Add(1)
				}
				return
			}
			if order.GetPrepare() != nil || order.GetForm() != nil {
				obeyed++
			}
			for _, e.standing = range e.obey(order) {
				e.standing.Orders = obeyed
				send(&pb.Report{Kind: &pb.Report_Standing{Standing: e.standing}})
			}
		case <-heartbeats:
			send(&pb.Report{})
		case <-steps:
			if e.standing.Stage == pb.Standing_TRAINING {
				e.train(send)
			}
		}
	}
}

// obey returns the standings that an order leads through.
func (e *extra) obey(order *pb.Order) []*pb.Standing {
	at := func(stage pb.Standing_Stage) *pb.Standing {
		return &pb.Standing{Stage: stage, Ticket: e.standing.Ticket, Generation: e.ring.GetGeneration()}
	}
	switch order := order.Kind.(type) {
	case *pb.Order_Prepare:
		if e.standing.Ticket, e.job, e.ring = order.Prepare.Ticket, order.Prepare.Name, nil; e.job == "" {
			return []*pb.Standing{{}}
		}
		return []*pb.Standing{at(pb.Standing_PREPARING), at(pb.Standing_HALTED)}
	case *pb.Order_Form:
		e.formed.Store(time.Now().UnixNano())
		e.ring, e.step = order.Form.Ring, order.Form.Ring.Step
		if e.ring.StopAt != nil { // it is only to checkpoint
			ended := at(pb.Standing_HALTED)
			ended.Holding, ended.Cause = e.replica(e.step), &pb.Standing_Ending{Ending: &pb.Ending{}}
			return []*pb.Standing{ended}
		}
		return []*pb.Standing{at(pb.Standing_HEALING), at(pb.Standing_TRAINING)}
	case *pb.Order_Halt:
		if e.standing.Stage == pb.Standing_TRAINING {
			halted := at(pb.Standing_HALTED)
			halted.Holding = e.replica(e.step)
			return []*pb.Standing{halted}
		}
	case *pb.Order_Agreed:
		file := rpc.CheckpointFile(e.job, e.replica(order.Agreed.Step), e.standing.GetEnding() != nil)
		e.running.Go(func() {
			_ = e.cluster.Call(e.ctx, 0, func(leader *rpc.Leader) error {
				return leader.Put(e.ctx, file, bytes.NewReader(make([]byte, extraCheckpointBytes)))
			})
		})
	}
	return nil
}

func (e *extra) replica(step int64) *pb.Replica {
	return &pb.Replica{Lineage: e.ring.GetLineage(), Step: step, Digest: fmt.Sprintf("%032x", step)}
}

func (e *extra) train(send func(*pb.Report)) {
	e.step++
	seconds := float64(e.step-e.ring.Step) * e.stepTime.Seconds()
	progress := &pb.Progress{Generation: e.ring.Generation, Step: e.step, Loss: 1, Samples: e.step, StartSamples: e.ring.Step, Seconds: seconds, BusySeconds: seconds}
	if e.ring.Workers[0].Id == e.id {
		progress.Curve = []*pb.Point{{Step: e.step, Samples: e.step, Loss: 1, Seconds: seconds}}
	}
	send(&pb.Report{Kind: &pb.Report_Progress{Progress: progress}})
	// The ticket spreads the jobs' checkpoints over time.
	if ticket := e.standing.Ticket; (e.step+int64(ticket[0])*int64(ticket[1]))%extraCheckpointSteps == 0 {
		send(&pb.Report{Kind: &pb.Report_Vote{Vote: &pb.Vote{Generation: e.ring.Generation, Step: e.step, Digest: e.replica(e.step).Digest}}})
	}
}
