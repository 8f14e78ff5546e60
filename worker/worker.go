// Package worker is one member of a cluster. It holds a session with the
// leading coordinator, prepares the job that it is given, and trains it in
// whatever rings it is ordered into, copying state from others when it is behind.
package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

const (
	// searchReport is how often a worker with no leader says so.
	searchReport = 10 * time.Second
	// rejoinPause keeps a worker that is turned away from asking in a tight loop.
	rejoinPause = 50 * time.Millisecond
	// addressTries is how often a new worker's address may fail the leader's check. One failure may be a hiccup.
	addressTries = 2
)

// Config is what a worker runs on. Only Join and Token are required.
type Config struct {
	// Join lists the coordinators.
	Join  []string
	Token string
	// ID must be new with each start. The default is NewID of the host's name.
	ID string
	// Threads changes speed only. The default is every core that the process may use.
	Threads int
	// Listen is the address of the port for other workers, and Advertise is what
	// they are to dial. By default both follow from the connection to the leader.
	Listen, Advertise string
	// Cache keeps jobs' data. The default is the user's.
	Cache *data.Cache
	Log   *zap.Logger

	// Network replaces TCP, in simulations.
	Network Network
	// Observe, if set, is called at each Moment and may hold the worker there. Fault tests use it.
	Observe func(Moment)
}

// Network opens connections. A nil function means TCP.
type Network struct {
	Listen func(address string) (net.Listener, error)
	Dial   func(ctx context.Context, address string) (net.Conn, error)
}

// Phase is a part of a worker's work.
type Phase string

// The phases that Config.Observe sees.
const (
	// Compute is between two steps.
	Compute Phase = "compute"
	// Reduce is half-way through a sum.
	Reduce Phase = "reduce"
	// Checkpoint is half-way through an upload, or just before the vote of a member that does not upload.
	Checkpoint Phase = "checkpoint"
	// Heal is half-way through sending state to another member.
	Heal Phase = "heal"
)

// Moment is a point in a worker's work.
type Moment struct {
	Phase Phase
	// Step is the number of steps done.
	Step int64
	// State is the worker's own, and Ring the one that it trains in, in the Compute phase only.
	State *tensor.State
	Ring  *pb.RingRecord
}

// NewID returns a fresh member id that starts with name.
func NewID(name string) string {
	return fmt.Sprintf("%.24s-%.6s", name, strings.ToLower(rand.Text()))
}

// worker is the state of Run. Only its goroutine touches the fields that change.
type worker struct {
	Config
	host    string
	key     *trust.Key
	cluster *rpc.Cluster
	port    *port
	reports *reports

	admitted bool
	standing *pb.Standing
	job      *assignment
	task     *task
	losses   losses
}

// Run works for the cluster until ctx ends. It then leaves between two steps,
// once the job can do without it. An error means that the worker cannot start, or was refused.
func Run(ctx context.Context, config Config) error {
	w, err := newWorker(config)
	if err != nil {
		return err
	}
	defer w.close()
	if w.Listen != "" {
		if err := w.openPort(w.Listen); err != nil {
			return err
		}
	}
	for unreached := 0; ctx.Err() == nil; {
		search, stop := context.WithTimeout(ctx, searchReport)
		leader, err := w.cluster.Find(search)
		stop()
		if err == nil {
			err = w.serve(ctx, leader)
			leader.Close()
		}
		code := status.Code(err)
		if code == codes.NotFound {
			unreached++
		}
		switch {
		case ctx.Err() != nil:
		case code == codes.FailedPrecondition, code == codes.ResourceExhausted, !w.admitted && unreached >= addressTries:
			return fmt.Errorf("refused: %s", status.Convert(err).Message())
		case errors.As(err, new(fatal)), errors.Is(err, trust.ErrWrongToken), errors.Is(err, trust.ErrShortToken):
			return err
		default:
			w.Log.Warn("no session; trying again", zap.String("because", status.Convert(err).Message()))
			rpc.Sleep(ctx, rejoinPause)
		}
	}
	return nil
}

// fatal is an error that trying again cannot cure.
type fatal struct{ error }

func newWorker(config Config) (w *worker, err error) {
	if err := errors.Join(kernel.Check(), allreduce.CheckEnvironment()); err != nil {
		return nil, err
	}
	w = &worker{Config: config, reports: newReports(), standing: &pb.Standing{}}
	w.host, _ = os.Hostname()
	w.ID = cmp.Or(w.ID, NewID(cmp.Or(w.host, "worker")))
	w.Threads = cmp.Or(w.Threads, runtime.GOMAXPROCS(0))
	w.Log = cmp.Or(w.Log, zap.NewNop()).With(zap.String("worker", w.ID))
	if w.Network.Listen == nil {
		w.Network.Listen = rpc.Listen
	}
	if w.key, err = trust.NewKey(w.Token); err != nil {
		return nil, err
	}
	if w.cluster, err = rpc.NewCluster(w.Join, w.key, w.Network.Dial); err != nil {
		return nil, err
	}
	if w.Cache == nil {
		w.Cache, err = data.OpenCache("")
	}
	return w, err
}

func (w *worker) observe(moment Moment) {
	if w.Observe != nil {
		w.Observe(moment)
	}
}

func (w *worker) close() {
	w.prepare(&pb.Prepare{})
	for ended := false; !ended; {
		select {
		case <-w.task.done:
			ended = true
		case <-time.After(stuckAfter):
			ended = w.task.stuck()
		}
	}
	if w.port != nil {
		w.port.close()
	}
}
