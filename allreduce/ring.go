// Package allreduce adds vectors over a ring of workers, in an order that does not depend on the ring.
//
// The addends belong to a fixed number of shards, and workers only host them. A vector is
// cut into blocks. Even blocks add the shards in cyclic order from shard 0, and odd blocks
// from the middle shard, so the result has the same bits on one worker or many.
package allreduce

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/tensor"
)

var errRingClosed = errors.New("the ring is closed")

// Ring is one member's place in a ring. Calls of Sum and NetworkTime must come one at a time;
// the other methods may be called from any goroutine.
type Ring struct {
	plan   Plan
	id     uint64
	routes [2]route // of even and odd blocks
	out    *sender  // nil in a ring of one, as is in
	in     *receiver
	waited atomic.Int64
	closed atomic.Bool

	waitedBefore time.Duration // when the latest Sum began
	reduces      uint64
	failure      error
	reduce       reduce // the Sum in progress, kept here to reuse its memory

	mu      sync.Mutex
	watched <-chan struct{} // the Done of the latest Sum's context
	unwatch func() bool
}

var _ tensor.Summer = (*Ring)(nil)

// Alone returns a ring whose one member holds all of the shards, of which there must be at least one.
func Alone(shards int) *Ring {
	plan := Plan{Members: []Member{{Shards: shards}}}
	if err := plan.check(); err != nil {
		return &Ring{plan: plan, failure: err}
	}
	return newRing(plan)
}

func newRing(plan Plan) *Ring {
	_, total := plan.shards()
	return &Ring{
		plan:   plan,
		id:     plan.id(),
		routes: [2]route{newRoute(&plan, 0), newRoute(&plan, total/2)},
	}
}

// Shards returns the shards that this member holds, and how many there are in all.
func (r *Ring) Shards() (held tensor.Run, total int) { return r.plan.shards() }

// Waited returns the total time that Sum has spent waiting on other members.
func (r *Ring) Waited() time.Duration { return time.Duration(r.waited.Load()) }

// NetworkTime returns the least that any member waited in the Sum before the latest, whose frames brought
// the news. The last member to start waits for no late one, so this is what the links cost every member.
func (r *Ring) NetworkTime() time.Duration { return r.reduce.leastWait }

// Sum fills sum with the ordered sum of every shard's terms, and returns once all that it
// owes the next member is written. It calls the Folder only from the calling goroutine.
//
// It returns a *LinkError if one of this member's two links fails, and the error of ctx if that
// ends. After any error the ring stays failed. Its links stay open until Close, so that only
// the ends of a broken link report it: the other members wait, until they are cancelled.
func (r *Ring) Sum(ctx context.Context, step int64, sum tensor.Vector, terms tensor.Terms) error {
	if r.failure != nil {
		return r.failure
	}
	r.failure = errUnfinished // stays if the Folder panics
	defer r.reduce.end()
	r.failure = r.reduce.run(ctx, r, step, newOperands(sum, terms))
	r.reduces++
	return r.failure
}

var errUnfinished = errors.New("an earlier sum on this ring did not finish")

// watch makes the end of ctx interrupt a blocked read. The watch outlasts
// the Sum, so that later ones with the same context allocate nothing.
func (r *Ring) watch(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Done() == r.watched || r.closed.Load() {
		return
	}
	if r.unwatch != nil {
		r.unwatch()
	}
	r.watched, r.unwatch = ctx.Done(), context.AfterFunc(ctx, r.in.interrupt)
}

func (r *Ring) setIncoming(conn net.Conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.in = newReceiver(conn, r.id, &r.reduce, r.plan.hasCoreEach())
}

func (r *Ring) setOutgoing(conn net.Conn) {
	r.out = newSender(conn, r.id, r.plan.Timeout, func() {
		r.mu.Lock() // pings start, and may fail, while Join still waits for the incoming link
		defer r.mu.Unlock()
		if r.in != nil {
			r.in.interrupt()
		}
	})
}

// Close closes both links, and ends a Sum in progress. What earlier Sums wrote still
// arrives: nothing is sent against a link's direction, so closing it resets nothing.
func (r *Ring) Close() error {
	if r.closed.Swap(true) {
		return nil
	}
	r.mu.Lock()
	if r.unwatch != nil {
		r.unwatch()
	}
	r.mu.Unlock()
	if r.in != nil {
		_ = r.in.conn.Close()
	}
	if r.out != nil {
		r.out.close()
	}
	return nil
}
