package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/train"
)

// term is one spell as leader. Nothing in it outlives it: the next starts from etcd.
type term struct {
	ctx        context.Context
	end        context.CancelCauseFunc
	leadership Leadership
	log        *zap.Logger
	sweeper    *sweeper

	mu       slowLock
	machine  *machine.Machine
	sessions map[string]*session
	feeds    *feeds
	// unsure is set when the machine may be ahead of etcd.
	unsure bool
}

// slowLock is a mutex to hold across calls to etcd or the store. Waiting for
// a sync.Mutex would hold a simulation's clock still while such a call stalls.
type slowLock chan struct{}

func newSlowLock() slowLock { return make(slowLock, 1) }

func (l slowLock) Lock()   { l <- struct{}{} }
func (l slowLock) Unlock() { <-l }

// unreadableRecords is an error that campaigning again cannot cure.
type unreadableRecords struct{ error }

// lead serves one term, and returns why it ended.
func (s *server) lead(ctx context.Context, leadership Leadership) error {
	defer leadership.Resign()
	t := &term{leadership: leadership, log: s.Log, mu: newSlowLock(), sessions: map[string]*session{}}
	t.ctx, t.end = context.WithCancelCause(ctx)
	defer t.end(nil)
	go func() {
		select {
		case <-leadership.Lost():
			t.end(errors.New("the leader's lease in etcd has lapsed"))
		case <-t.ctx.Done():
		}
	}()

	records, err := leadership.Load(t.ctx)
	if err != nil {
		return fmt.Errorf("reading etcd: %w", err)
	}
	config := machine.Config{DeadAfter: s.DeadAfter, Probe: train.Probe()}
	var first machine.Event = machine.Tick{}
	if s.Local != nil {
		config.LocalWorkers, first = s.Local.Workers, machine.Reopened{}
	}
	if t.machine, err = machine.New(config, records); err != nil {
		return unreadableRecords{err}
	}
	t.feeds = s.newFeeds(t)
	t.sweeper = &sweeper{term: t, store: s.Store, mu: newSlowLock(), uploading: map[string]int{}}
	if t.apply(first) == nil {
		s.term.Store(t)
		defer s.port.Announce(pb.Coordinator_ServiceDesc.ServiceName)()
		s.Log.Info("leading", zap.String("address", s.address))
	}

	ticker := time.NewTicker(machine.TickInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = t.apply(machine.Tick{})
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		}
	}
}

// apply gives the machine an event and carries out the effects. It returns a gRPC status.
func (t *term) apply(ev machine.Event) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.applyLocked(ev)
}

func (t *term) applyLocked(ev machine.Event) error {
	if t.ctx.Err() != nil {
		return errNotLeader
	}
	effects, refusal := t.machine.Apply(ev)
	if err := t.commit(effects.Writes); err != nil {
		t.unsure = true
		t.end(fmt.Errorf("writing to etcd: %w", err))
		return errNotLeader
	}
	for _, o := range effects.Orders {
		if s := t.sessions[o.To]; s != nil {
			s.send(o.Order)
		}
	}
	for _, e := range effects.Evicted {
		t.log.Info("worker gone", zap.String("worker", e.Member), zap.String("because", e.Reason))
		if s := t.sessions[e.Member]; s != nil {
			delete(t.sessions, e.Member)
			s.close(e.Reason)
		}
	}
	t.feeds.publish(effects)
	return refusal
}

func (t *term) commit(writes map[string]proto.Message) error {
	if len(writes) == 0 {
		return nil
	}
	records := make(map[string][]byte, len(writes))
	for key, record := range writes {
		records[key] = nil
		if record != nil {
			var err error
			if records[key], err = (protojson.MarshalOptions{UseProtoNames: true}).Marshal(record); err != nil {
				return err
			}
		}
	}
	return t.leadership.Commit(t.ctx, records)
}

// read lets fn look at the machine.
func (t *term) read(fn func(*machine.Machine) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return errNotLeader
	}
	return fn(t.machine)
}

// kept returns a job's folder, and the keys of the checkpoints that etcd lists for it.
func (t *term) kept(job string) (folder string, keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unsure {
		return "", nil
	}
	return t.machine.Kept(job)
}
