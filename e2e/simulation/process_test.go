package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/coordinator"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/memnet"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/worker"
)

const (
	coordinatorPort = ":7480"
	workerPort      = ":7000"
)

// outage is a fault that lasts until it is lifted, and counts what ran into it.
type outage struct{ active, hits atomic.Int64 }

func (o *outage) begin()       { o.active.Add(1) }
func (o *outage) lift()        { o.active.Add(-1) }
func (o *outage) struck() bool { return o.hits.Load() > 0 }

func (o *outage) holds() bool {
	if o.active.Load() == 0 {
		return false
	}
	o.hits.Add(1)
	return true
}

// process is one start of a coordinator or a worker, alone on its host.
type process struct {
	name, id string
	host     *memnet.Host
	// terminate is SIGTERM.
	terminate context.CancelFunc
	alive     context.Context
	die       context.CancelFunc
	exited    atomic.Bool

	frozen, cutFromLedger outage
	// slowness multiplies a worker's time for a shard.
	slowness atomic.Int64
	// step is how many steps a worker's state has done, and ring is the last that it trained in.
	step atomic.Int64
	ring atomic.Pointer[pb.RingRecord]
}

func (p *process) dead() bool    { return p.alive.Err() != nil }
func (p *process) running() bool { return !p.dead() && !p.exited.Load() }

func (p *process) kill() *memnet.Fault {
	p.die()
	defer p.terminate()
	return p.host.Kill()
}

// freeze stops a process's traffic, steps and calls to the ledger. Its timers run on.
func (p *process) freeze() *memnet.Fault {
	p.frozen.begin()
	return p.host.Freeze()
}

func (p *process) thaw() {
	p.frozen.lift()
	p.host.Thaw()
}

// start runs main as a process.
func (c *cluster) start(name string, main func(context.Context, *process, *zap.Logger) error) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.starts[name]++
	p := &process{name: name, id: fmt.Sprintf("%s.%d", name, c.starts[name]), host: c.network.Host(name)}
	p.slowness.Store(1)
	p.alive, p.die = context.WithCancel(context.Background())
	ctx, terminate := context.WithCancel(context.Background())
	p.terminate = terminate
	c.processes[name] = p
	c.running.Go(func() {
		err := main(ctx, p, c.log.Named(p.id))
		// A new worker gives up if the leader cannot dial it.
		if err != nil && !p.dead() && !strings.Contains(err.Error(), "cannot reach this worker") {
			c.judge.complain("%s exited: %v", p.id, err)
		}
		c.tracef("%s exited: %v", p.id, err)
		p.host.Kill()
		p.exited.Store(true)
	})
	return p
}

func (c *cluster) startCoordinator(name string) *process {
	return c.start(name, func(ctx context.Context, p *process, log *zap.Logger) error {
		l, err := p.host.Listen(coordinatorPort)
		if err != nil {
			return err
		}
		return coordinator.Serve(ctx, l, coordinator.Config{
			Token: token, Ledger: candidate{c.ledger, p}, Store: c.store, Log: log, Dial: p.host.Dial,
		})
	})
}

func (c *cluster) startWorker(name string) *process { return c.startWorkerOn(name, sharedCache) }

// startBareWorker starts a worker that has to fetch the job's data.
func (c *cluster) startBareWorker(name string) *process {
	cache, err := data.OpenCache(c.TempDir())
	c.must(err)
	return c.startWorkerOn(name, cache)
}

func (c *cluster) startWorkerOn(name string, cache *data.Cache) *process {
	return c.start(name, func(ctx context.Context, p *process, log *zap.Logger) error {
		return worker.Run(ctx, worker.Config{
			Join: c.coordinators, Token: token, ID: p.id, Threads: 1, Listen: workerPort, Cache: cache, Log: log,
			Network: worker.Network{Listen: p.host.Listen, Dial: p.host.Dial},
			Observe: func(m worker.Moment) { c.observe(p, m) },
		})
	})
}

// trap is called at each moment of each worker, until it returns true. It must not block.
type trap func(p *process, m worker.Moment) (sprung bool)

// setTrap returns a function that says whether the trap has sprung.
func (c *cluster) setTrap(t trap) (sprung func() bool) {
	c.trapsMu.Lock()
	defer c.trapsMu.Unlock()
	var done atomic.Bool
	c.traps = append(c.traps, func(p *process, m worker.Moment) bool {
		done.Store(t(p, m))
		return done.Load()
	})
	return done.Load
}

func (c *cluster) clearTraps() {
	c.trapsMu.Lock()
	defer c.trapsMu.Unlock()
	c.traps = nil
}

// observe shows a worker's moments to the judge and the traps, and makes its steps take time.
func (c *cluster) observe(p *process, m worker.Moment) {
	if m.Phase == worker.Heal || m.Phase == worker.Checkpoint {
		sleep(p.alive, 2*c.latency) // the first half of the file arrives
	}
	if p.dead() {
		return
	}
	if m.Phase == worker.Compute {
		if c.plantedBug != nil {
			c.plantedBug(p, m)
		}
		c.judge.stepped(p.id, m)
		p.step.Store(m.Step)
		p.ring.Store(m.Ring)
	}
	c.trapsMu.Lock()
	c.traps = slices.DeleteFunc(c.traps, func(t trap) bool { return t(p, m) })
	c.trapsMu.Unlock()

	if m.Phase == worker.Compute && (m.Ring.StopAt == nil || m.Step < *m.Ring.StopAt) { // a step follows
		sleep(p.alive, c.shardTime*time.Duration(p.slowness.Load())*time.Duration(shardsOf(m.Ring.Workers, p)))
	}
	for p.frozen.holds() && sleep(p.alive, pollEvery) {
	}
}

func shardsOf(seats []*pb.Seat, p *process) int {
	for _, seat := range seats {
		if seat.Id == p.id {
			return len(seat.Shards)
		}
	}
	return 0
}
