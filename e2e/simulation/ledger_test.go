package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/coordinator"
)

// The timing of package etcd.
const (
	leaseTime      = 3 * time.Second
	renewEvery     = leaseTime / 6
	requestTimeout = 5 * time.Second
	requestTime    = 2 * time.Millisecond
)

var (
	errLedgerTimeout = errors.New("the ledger does not answer")
	errLeaseLapsed   = errors.New("the lease has lapsed")
)

// ledger stands in for etcd: records, and a queue of leases whose oldest leads.
type ledger struct {
	judge *judge

	// down fails everything, stalled holds up requests but not renewals, and
	// lying makes a write land but report failure.
	down, stalled, lying outage

	mu      sync.Mutex
	records map[string][]byte
	queue   []*lease
	// refused counts the writes of deposed leaders.
	refused int
}

// lease is a coordinator.Leadership, once it is at the head of the queue.
type lease struct {
	*ledger
	holder *process
	// expires is the ledger's view, which the holder learns only when it renews.
	expires time.Time
	lost    chan struct{}
	resign  context.CancelFunc
}

// leader returns nil while no coordinator leads.
func (l *ledger) leader() *process {
	l.mu.Lock()
	defer l.mu.Unlock()
	if head := l.head(); head != nil {
		return head.holder
	}
	return nil
}

func (l *ledger) head() *lease {
	l.queue = slices.DeleteFunc(l.queue, func(e *lease) bool { return !time.Now().Before(e.expires) })
	if len(l.queue) == 0 {
		return nil
	}
	return l.queue[0]
}

// setLease makes a coordinator's lease end after so long, without telling it.
func (l *ledger) setLease(p *process, left time.Duration) (held bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.head()
	for _, e := range l.queue {
		if e.holder == p {
			e.expires, held = time.Now().Add(left), true
		}
	}
	return held
}

func (l *ledger) refusals() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.refused
}

func (l *ledger) reachable(p *process) bool {
	return !p.dead() && !p.frozen.holds() && !l.down.holds() && !p.cutFromLedger.holds()
}

// request waits as a call to etcd would. A frozen caller notices neither its timeout nor ctx.
func (l *ledger) request(ctx context.Context, p *process) error {
	deadline := time.Now().Add(requestTimeout)
	time.Sleep(requestTime)
	for !l.reachable(p) || l.stalled.holds() {
		if p.dead() || !p.frozen.holds() && (ctx.Err() != nil || time.Now().After(deadline)) {
			return errLedgerTimeout
		}
		time.Sleep(pollEvery)
	}
	return nil
}

// candidate is one coordinator's coordinator.Ledger.
type candidate struct {
	*ledger
	holder *process
}

func (c candidate) Campaign(ctx context.Context, _ string) (coordinator.Leadership, error) {
	if err := c.request(ctx, c.holder); err != nil {
		return nil, err
	}
	renewing, resign := context.WithCancel(ctx)
	e := &lease{ledger: c.ledger, holder: c.holder, expires: time.Now().Add(leaseTime), lost: make(chan struct{}), resign: resign}
	c.mu.Lock()
	c.queue = append(c.queue, e)
	c.mu.Unlock()
	go e.keepAlive(renewing)
	for !e.leads() || !c.reachable(c.holder) {
		select {
		case <-e.lost:
			e.Resign()
			return nil, errLeaseLapsed
		case <-time.After(pollEvery):
		}
	}
	return e, nil
}

func (e *lease) leads() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.head() == e
}

func (e *lease) keepAlive(ctx context.Context) {
	defer close(e.lost)
	for renewed := time.Now(); sleep(ctx, renewEvery); {
		switch {
		case e.reachable(e.holder):
			if !e.renew() {
				return
			}
			renewed = time.Now()
		case !e.holder.frozen.holds() && time.Since(renewed) >= leaseTime:
			return
		}
	}
}

func (e *lease) renew() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.head()
	e.expires = time.Now().Add(leaseTime)
	return slices.Contains(e.queue, e)
}

// transact runs fn only while the lease leads.
func (e *lease) transact(ctx context.Context, fn func()) error {
	if err := e.request(ctx, e.holder); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.head() != e {
		e.refused++
		return errors.New("another coordinator has taken the lead")
	}
	fn()
	return nil
}

func (e *lease) Load(ctx context.Context) (records map[string][]byte, err error) {
	err = e.transact(ctx, func() { records = maps.Clone(e.records) })
	return records, err
}

func (e *lease) Commit(ctx context.Context, records map[string][]byte) error {
	err := e.transact(ctx, func() {
		maps.Copy(e.records, records)
		maps.DeleteFunc(e.records, func(_ string, value []byte) bool { return value == nil })
		e.judge.committed(records)
	})
	if err == nil && e.lying.holds() {
		return errLedgerTimeout
	}
	return err
}

func (e *lease) Lost() <-chan struct{} { return e.lost }

func (e *lease) Resign() {
	e.resign()
	if e.reachable(e.holder) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.expires = time.Now()
		e.head()
	}
}
