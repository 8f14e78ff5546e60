// Package coordinator admits workers, forms their rings, and keeps jobs and
// checkpoints. It is never on the path of a step: a healthy ring trains on without it.
//
// The decisions are made in internal/machine. This package is the shell around
// it: gRPC on one side, and etcd and the checkpoint store on the other.
package coordinator

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// DefaultDeadAfter is the silence after which a worker is evicted, unless Config says otherwise.
	DefaultDeadAfter = 2 * time.Second
	// MinDeadAfter is the least that leaves room for a few heartbeats.
	MinDeadAfter = 200 * time.Millisecond

	// campaignRetry spaces out campaigns while etcd is failing.
	campaignRetry = 200 * time.Millisecond
	// silentCaller is how long a caller may leave a ping unanswered, beyond DeadAfter.
	silentCaller = 20 * time.Second
	// readBuffer is small because each worker's encrypted connection keeps one.
	readBuffer = 64 << 10
)

// Config is what a coordinator runs on.
type Config struct {
	Token  string
	Ledger Ledger
	// Store holds checkpoints and submitted data. Coordinators of one cluster share it.
	Store *checkpoint.Store
	// DeadAfter is the silence after which a worker is evicted.
	DeadAfter time.Duration
	Log       *zap.Logger
	// HTTP, if set, serves the dashboard and the metrics. Serve closes it.
	HTTP net.Listener

	// Local, if set, makes this the coordinator of one job on one machine.
	Local *Local
	// Dial reaches workers, to check their addresses. Nil means TCP.
	Dial func(ctx context.Context, address string) (net.Conn, error)
}

// Local describes a coordinator whose workers are started beside it and end with it.
// Its one job's checkpoints are at the top of the store.
type Local struct {
	// Workers is how many the first ring waits for.
	Workers int
	// Cache holds the job's files, so that they need no upload.
	Cache *data.Cache
	// Faults, if set, carries the faults that are struck from outside, for the job's history.
	Faults <-chan *pb.Event
}

// Ledger is where coordinators elect a leader and keep its records. Package etcd has the real one.
type Ledger interface {
	// Campaign returns once this coordinator, known by its address, is the leader.
	Campaign(ctx context.Context, address string) (Leadership, error)
}

// Leadership is the right to write to a Ledger.
type Leadership interface {
	// Load returns every record, by key.
	Load(ctx context.Context) (map[string][]byte, error)
	// Commit writes the records, and deletes those that are nil, unless the leadership has passed on.
	Commit(ctx context.Context, records map[string][]byte) error
	// Lost is closed when the leadership may have passed on.
	Lost() <-chan struct{}
	// Resign lets another coordinator lead at once.
	Resign()
}

// server is the gRPC service.
type server struct {
	pb.UnimplementedCoordinatorServer
	Config
	key     *trust.Key
	port    *trust.Port
	address string
	// term is nil while this coordinator stands by.
	term atomic.Pointer[term]
	// checking counts the addresses that are being checked.
	checking atomic.Int64
}

// Serve runs a coordinator on l until ctx ends, leading whenever it is elected. It closes l.
func Serve(ctx context.Context, l net.Listener, config Config) error {
	config.DeadAfter = cmp.Or(config.DeadAfter, DefaultDeadAfter)
	config.Log = cmp.Or(config.Log, zap.NewNop())
	key, err := trust.NewKey(config.Token)
	if err != nil {
		return errors.Join(err, l.Close())
	}
	port, err := key.Serve(l, rpc.Channel)
	if err != nil {
		return err
	}
	defer func() { _ = port.Close() }()
	port.Expect(machine.MaxMembers)

	s := &server{Config: config, key: key, port: port, address: l.Addr().String()}
	service := grpc.NewServer(
		grpc.StaticStreamWindowSize(rpc.Window), grpc.StaticConnWindowSize(rpc.Window), grpc.WaitForHandlers(true),
		grpc.ForceServerCodecV2(rpc.Codec), grpc.ReadBufferSize(readBuffer),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: rpc.PingEvery, Timeout: config.DeadAfter + silentCaller}))
	pb.RegisterCoordinatorServer(service, s)
	go func() { _ = service.Serve(port.Channel(rpc.Channel)) }()
	defer service.Stop()
	if config.HTTP != nil {
		defer s.serveHTTP()()
	}

	for ctx.Err() == nil {
		leadership, err := config.Ledger.Campaign(ctx, s.address)
		if err == nil {
			err = s.lead(ctx, leadership)
		}
		if unreadable := (unreadableRecords{}); errors.As(err, &unreadable) {
			return err
		}
		if ctx.Err() == nil {
			s.Log.Warn("not leading; will campaign again", zap.Error(err))
			rpc.Sleep(ctx, campaignRetry)
		}
	}
	return nil
}

var errNotLeader = status.Error(codes.Unavailable, "this coordinator is not the leader")

func (s *server) leading() (*term, error) {
	if t := s.term.Load(); t != nil && t.ctx.Err() == nil {
		return t, nil
	}
	return nil, errNotLeader
}

// Greet implements pb.CoordinatorServer.
func (s *server) Greet(context.Context, *pb.GreetRequest) (*pb.Welcome, error) {
	if _, err := s.leading(); err != nil {
		return nil, err
	}
	return &pb.Welcome{DeadAfter: durationpb.New(s.DeadAfter), Public: !rpc.IsLoopback(s.address)}, nil
}
