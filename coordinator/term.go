package coordinator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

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
	requests   chan request

	// mu is held from an event until its effects are in etcd, so a reader sees nothing that could be lost.
	mu       slowLock
	machine  *machine.Machine
	sessions map[string]*session
	feeds    *feeds
	// unsure is set when the machine may be ahead of etcd.
	unsure bool
}

// slowLock is a mutex to hold across calls to etcd. Waiting for
// a sync.Mutex would hold a simulation's clock still while such a call stalls.
type slowLock chan struct{}

func (l slowLock) Lock()   { l <- struct{}{} }
func (l slowLock) Unlock() { <-l }

// unreadableRecords is an error that campaigning again cannot cure.
type unreadableRecords struct{ error }

// lead serves one term, and returns why it ended.
func (s *server) lead(ctx context.Context, leadership Leadership) error {
	defer leadership.Resign()
	t := &term{leadership: leadership, log: s.Log, mu: make(slowLock, 1), requests: make(chan request, maxBatch), sessions: map[string]*session{}}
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
	defer t.feeds.close(ctx)
	t.sweeper = &sweeper{claims: newClaims(), term: t, store: s.Store, alone: s.Local != nil}
	var deciding sync.WaitGroup
	defer deciding.Wait()
	deciding.Go(t.decide)
	if t.apply(first) == nil {
		if s.Local == nil {
			go t.sweeper.run()
		}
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

// fence fails unless this coordinator still leads. The deletion of a key that is never written is as conditional as any other write.
func (t *term) fence(ctx context.Context) error {
	return t.leadership.Commit(ctx, map[string][]byte{"fence": nil})
}

// stillLeads keeps a leader that was frozen from deleting what its successor has come to want.
func (t *term) stillLeads() bool {
	err := t.fence(t.ctx)
	if err != nil {
		t.end(fmt.Errorf("writing to etcd: %w", err))
	}
	return err == nil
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
