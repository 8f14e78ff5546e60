// Post-quantum key exchange only makes a seed dearer.
//
//go:debug tlsmlkem=0
package simulation

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"gocloud.dev/blob/memblob"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/internal/memnet"
	_ "github.com/lockstep/lockstep/model/sequential"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/worker"
)

const (
	token     = "the token of a simulated cluster"
	pollEvery = 50 * time.Millisecond
	// patience outlasts the longest time on the bench.
	patience = 5 * time.Minute
)

// sharedCache holds the prepared data, for submitters and for most workers.
var sharedCache *data.Cache

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "lockstep-simulation")
	if err == nil {
		defer func() { _ = os.RemoveAll(dir) }()
		sharedCache, err = data.OpenCache(filepath.Join(dir, "cache"))
	}
	if err != nil {
		panic(err)
	}
	// A panic in any goroutine then names its seed.
	_ = os.Setenv("GODEBUG", os.Getenv("GODEBUG")+",tracebacklabels=1")
	debug.SetGCPercent(1000) // the heap is small, and connections churn through buffers
	m.Run()
}

// layout is a cluster as it starts.
type layout struct {
	coordinatorCount, workerCount int
	// latency is the network's, and shardTime is what a worker takes for one shard of a step.
	latency, shardTime time.Duration
	// plantedBug, if set, may change a worker's state before the judge sees it.
	plantedBug func(*process, worker.Moment)
}

// cluster is coordinators c1, c2, ..., workers w1, w2, ... and a user, in one bubble.
type cluster struct {
	*testing.T
	layout
	coordinators []string
	network      *memnet.Network
	ledger       *ledger
	disk         *faultyStore
	store        *checkpoint.Store
	judge        *judge
	client       *client.Client
	log          *zap.Logger

	// ctx ends when the cluster stops.
	ctx     context.Context
	running sync.WaitGroup

	mu        sync.Mutex
	processes map[string]*process // the latest on each host
	starts    map[string]int

	trapsMu sync.Mutex
	traps   []trap
}

// simulate runs a script on a new cluster, and returns what the judge found and all that was logged.
func simulate(t *testing.T, l layout, script func(*cluster)) (findings []string, trace string) {
	var logged bytes.Buffer
	defer func() {
		// This is how synctest reports goroutines that outlive the cluster.
		if leak := recover(); leak != nil {
			stacks := make([]byte, 1<<20)
			findings = append(findings, fmt.Sprintf("%v\n%s", leak, stacks[:runtime.Stack(stacks, true)]))
		}
		trace = logged.String()
	}()
	pprof.Do(t.Context(), pprof.Labels("test", t.Name()), func(context.Context) {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(context.Background())
			c := &cluster{T: t, layout: l, ctx: ctx, log: logs.New(&logged, zap.InfoLevel)}
			c.build()
			defer func() {
				if cause := recover(); cause != nil && cause != errAbandoned {
					c.judge.complain("%v\n%s", cause, debug.Stack())
				}
				stop()
				c.stop()
				findings = c.judge.verdict()
			}()
			script(c)
		})
	})
	return findings, ""
}

// errAbandoned ends a script whose failure the judge has recorded.
const errAbandoned = "abandoned"

// scenario runs a script that must pass.
func scenario(t *testing.T, coordinators, workers int, script func(*cluster)) {
	t.Parallel()
	l := layout{coordinatorCount: coordinators, workerCount: workers, latency: time.Millisecond, shardTime: 50 * time.Millisecond}
	findings, trace := simulate(t, l, func(c *cluster) {
		c.within(time.Second, "the workers to join", func() bool { return len(c.members()) == workers })
		script(c)
	})
	if len(findings) > 0 {
		t.Errorf("%s\n%s", trace, summary(findings))
	}
}

func summary(findings []string) string { return strings.Join(findings[:min(len(findings), 5)], "\n") }

func (c *cluster) build() {
	c.network, c.processes, c.starts = memnet.New(c.latency), map[string]*process{}, map[string]int{}
	c.disk = &faultyStore{files: memblob.OpenBucket(&memblob.Options{NoMD5: true})}
	c.judge = &judge{files: c.disk.files, lineages: map[string]*lineage{}, jobs: map[string]*pb.JobRecord{}}
	c.ledger = &ledger{judge: c.judge, records: map[string][]byte{}}
	for i := range c.coordinatorCount {
		c.coordinators = append(c.coordinators, fmt.Sprint("c", i+1))
	}
	var err error
	c.store, err = checkpoint.OpenStore(context.WithValue(c.ctx, storeOpener{}, c.disk), storeScheme+"://")
	c.must(err)
	c.client, err = client.New(client.Config{Addresses: c.coordinators, Token: token, Dial: c.network.Host("user").Dial})
	c.must(err)
	for _, name := range c.coordinators {
		c.startCoordinator(name)
		time.Sleep(2 * requestTime) // c1 leads first
	}
	for i := range c.workerCount {
		c.startWorker(workerName(i))
	}
}

func workerName(i int) string { return fmt.Sprint("w", i+1) }

func (c *cluster) stop() {
	c.tracef("stopping the cluster")
	c.clearTraps()
	c.mu.Lock()
	for _, p := range c.processes {
		p.kill()
	}
	c.mu.Unlock()
	c.running.Wait()
	time.Sleep(time.Second) // whatever has not ended by then has leaked
}

// process returns the latest on a host, or nil.
func (c *cluster) process(name string) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.processes[name]
}

func now() string { return time.Now().UTC().Format("04:05.000") }

func (c *cluster) tracef(format string, args ...any) {
	c.log.Named("TEST").Sugar().Infof(format, args...)
}

// require ends the script unless ok.
func (c *cluster) require(ok bool, format string, args ...any) {
	if !ok {
		_, file, line, _ := runtime.Caller(1)
		c.judge.complain("%s:%d: %s", filepath.Base(file), line, fmt.Sprintf(format, args...))
		panic(errAbandoned)
	}
}

func (c *cluster) must(err error) { c.require(err == nil, "%v", err) }

// within waits for something that must happen within a limit.
func (c *cluster) within(limit time.Duration, what string, happened func() bool) {
	for deadline := time.Now().Add(limit); !happened(); time.Sleep(pollEvery) {
		c.require(time.Now().Before(deadline), "waited %s in vain for %s", limit, what)
	}
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
