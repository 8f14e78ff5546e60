// Package local runs the whole system on one machine: an embedded etcd, a
// coordinator, and real worker processes, which it can strike with faults.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/coordinator"
	"github.com/lockstep/lockstep/coordinator/etcd"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// MaxWorkers is far more processes than one machine can put to use.
const MaxWorkers = 256

// ErrInterrupted is wrapped by the error of a run whose context ended.
var ErrInterrupted = errors.New("interrupted")

// Config describes a run. Spec, Cache and Dir are required.
type Config struct {
	Spec *job.Spec
	// Cache holds the files that Spec names.
	Cache *data.Cache
	// Dir gets the checkpoints and the model. A run that it already holds is resumed.
	Dir string
	// Fresh sets that run aside instead.
	Fresh bool

	// Command starts a process that calls Worker. If it is nil, the workers are goroutines, and meet no faults.
	Command []string
	// Workers defaults to 2, within the job's own bounds. Threads defaults to a fair share of the cores.
	Workers, Threads int
	// NoRespawn leaves a worker that dies dead.
	NoRespawn bool

	Faults []Fault
	// Chaos, if not 0, is the mean time between random faults.
	Chaos     time.Duration
	DeadAfter time.Duration

	// Token defaults to the one in Dir, or else a new one.
	Token string
	// HTTP, if set, serves the dashboard. Its key is passed to ShowKey, which must then be set.
	HTTP    net.Listener
	ShowKey func(key string)
	// Log, if set, gets a copy of the log in Dir.
	Log io.Writer
	// See, if set, is passed the job's events, one at a time.
	See func(*pb.Event)
}

// Run trains a job and saves its model and metrics in Dir. When ctx ends, the job
// checkpoints and stops. An error that is not a *client.Failure or an
// ErrInterrupted is a refusal, made before any worker has started.
func Run(ctx context.Context, config Config) (*pb.Result, error) {
	if err := config.settle(); err != nil {
		return nil, err
	}
	unlock, err := home.Lock(config.Dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if err := config.claimDir(ctx); err != nil {
		return nil, err
	}
	c, err := config.startCluster(ctx)
	if err != nil {
		return nil, err
	}
	defer c.stop()
	status, err := c.client.Submit(context.WithoutCancel(ctx), client.Submission{Spec: config.Spec, Cache: config.Cache})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Dir, err)
	}
	if key, err := coordinator.DashboardKey(config.Token); err == nil && config.HTTP != nil {
		config.ShowKey(key)
	}
	if config.Command == nil {
		return config.superviseHere(ctx, c)
	}
	return supervise(ctx, &config, c, status.Result == nil)
}

// Check returns the refusal, if any, that Run would give in an empty Dir.
func (c Config) Check() error { return c.settle() }

// settle fills in the defaults, and refuses what cannot work.
func (c *Config) settle() error {
	bounds := c.Spec.Workers
	c.Workers = cmp.Or(c.Workers, max(bounds.Min, min(2, bounds.Max, c.Spec.Shards)))
	switch {
	case c.Workers < 1 || c.Workers > MaxWorkers:
		return fmt.Errorf("--workers is %d: give a number from 1 to %d", c.Workers, MaxWorkers)
	case c.Workers < bounds.Min:
		return fmt.Errorf("--workers is %d, but the job has workers.min: %d: raise the one or lower the other", c.Workers, bounds.Min)
	}
	c.Threads = cmp.Or(c.Threads, max(1, runtime.GOMAXPROCS(0)/c.Workers))
	c.DeadAfter = cmp.Or(c.DeadAfter, coordinator.DefaultDeadAfter)
	if c.See == nil {
		c.See = func(*pb.Event) {}
	}
	if err := checkFaults(c.Faults, c.Workers); err != nil {
		return err
	}
	parts, err := job.Build(c.Spec, c.Cache, c.Threads)
	if err != nil {
		return err
	}
	return errors.Join(parts.Fits(c.Workers), parts.Close())
}

// shareFaults copies the faults among the run's events to a channel, which never holds one up.
func (c *Config) shareFaults() <-chan *pb.Event {
	faults, see := make(chan *pb.Event, MaxWorkers), c.See
	c.See = func(event *pb.Event) {
		if event.GetFault() != nil {
			select {
			case faults <- event:
			default:
			}
		}
		see(event)
	}
	return faults
}

// cluster is the running etcd and coordinator.
type cluster struct {
	address string
	client  *client.Client
	log     io.Writer
	cleanup []func()
}

func (c *cluster) onStop(fn func()) { c.cleanup = append(c.cleanup, fn) }

func (c *cluster) stop() {
	for _, undo := range slices.Backward(c.cleanup) {
		undo()
	}
}

func (config *Config) startCluster(ctx context.Context) (_ *cluster, err error) {
	c := &cluster{}
	defer func() {
		if err != nil {
			c.stop()
		}
	}()
	in := func(name string) string { return filepath.Join(config.Dir, name) }

	// The token and the address let `coord status --dir` and the like find the run.
	// A token that is already there may be a cluster's only copy, so it is used, and stays.
	if _, err := os.Lstat(in(home.Token)); errors.Is(err, fs.ErrNotExist) {
		config.Token = cmp.Or(config.Token, trust.NewToken())
		c.onStop(func() { _ = os.Remove(in(home.Token)) })
		if err := home.Write(in(home.Token), config.Token); err != nil {
			return nil, err
		}
	} else if config.Token == "" {
		if config.Token, err = home.Read(in(home.Token)); err != nil || config.Token == "" {
			return nil, fmt.Errorf("%s holds no token that can be read: move it, or choose another --dir", in(home.Token))
		}
	}

	logFile, err := os.OpenFile(in(logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	c.onStop(func() { _ = logFile.Close() })
	if c.log = logFile; config.Log != nil {
		c.log = io.MultiWriter(config.Log, logFile)
	}
	log := logs.New(c.log, zap.InfoLevel)

	store, err := checkpoint.OpenStore(ctx, in(home.Checkpoints))
	if err != nil {
		return nil, err
	}
	c.onStop(func() { _ = store.Close() })
	c.onStop(func() {
		if err := config.saveMetrics(ctx, store); err != nil {
			log.Warn("cannot save the run's metrics", zap.Error(err))
		}
	})
	ledger, err := etcd.Embed(in(home.Etcd), log)
	if err != nil {
		return nil, err
	}
	c.onStop(ledger.Close)
	listener, err := rpc.Listen("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	c.address = listener.Addr().String()

	faults := config.shareFaults()
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := coordinator.Serve(serving, listener, coordinator.Config{
			Token: config.Token, Ledger: ledger, Store: store, DeadAfter: config.DeadAfter, Log: log, HTTP: config.HTTP,
			Local: &coordinator.Local{Workers: config.Workers, Cache: config.Cache, Faults: faults},
		}); err != nil {
			log.Error("the coordinator has stopped", zap.Error(err))
		}
	}()
	c.onStop(func() { stop(); <-stopped })

	c.onStop(func() { _ = os.Remove(in(home.Address)) })
	if err := home.Write(in(home.Address), c.address); err != nil {
		return nil, err
	}
	c.client, err = client.New(client.Config{Addresses: []string{c.address}, Token: config.Token})
	return c, err
}
