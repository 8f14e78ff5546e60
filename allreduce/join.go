package allreduce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep/lockstep/allreduce/internal/shm"
)

var (
	errEndpointClosed = errors.New("the ring endpoint is closed")
	errStaleRing      = errors.New("the receiver has left this ring, or its name was used before")
	errPlansDiffer    = errors.New("the two ends were given different plans")
	errDialAgain      = errors.New("the receiver has not joined yet")
)

// Join links this member to its two neighbours, and returns once both have called Join too.
// Reaching the successor's endpoint may take plan.Timeout, and fails with a *LinkError. The
// wait for the neighbours to join ends only with ctx, which has no effect once Join has returned.
func (e *Endpoint) Join(ctx context.Context, plan Plan) (*Ring, error) {
	if err := plan.check(); err != nil {
		return nil, err
	}
	plan.Members, plan.Timeout = slices.Clone(plan.Members), cmp.Or(plan.Timeout, defaultTimeout)
	ring := newRing(plan)
	if len(plan.Members) == 1 {
		return ring, nil
	}
	e.setPast(ring.id, false)
	defer e.setPast(ring.id, true)

	joining, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.ctx, cancel)()
	both, joining := errgroup.WithContext(joining)
	both.Go(func() error { return e.linkSuccessor(joining, ring) })
	both.Go(func() error { return e.linkPredecessor(joining, ring) })
	err := both.Wait()
	if err == nil {
		return ring, nil
	}
	_ = ring.Close()
	if e.ctx.Err() != nil {
		err = errEndpointClosed
	}
	return nil, cmp.Or(ctx.Err(), err)
}

func (e *Endpoint) linkPredecessor(ctx context.Context, ring *Ring) error {
	for {
		link, err := e.take(ctx, ring.id)
		if err != nil {
			return err
		}
		if link.hello.checksum != ring.plan.layout(ring.plan.Rank) {
			_ = answer(link.conn, answerPlans)
			_ = link.conn.Close()
			return ring.plan.incomingError(errPlansDiffer)
		}
		conn, reply := link.conn, answerTaken
		if shared := e.acceptMemory(ctx, link, ring.plan.Timeout); shared != nil {
			conn, reply = shared, answerShared
		}
		if err = answer(link.conn, reply); reply == answerShared {
			_ = link.conn.Close()
		}
		if err == nil {
			ring.setIncoming(conn)
			return nil
		}
		_ = conn.Close() // its sender has given up, and will report that or dial again
	}
}

func (e *Endpoint) linkSuccessor(ctx context.Context, ring *Ring) error {
	for {
		conn, err := e.openLink(ctx, &ring.plan)
		if err == nil {
			ring.setOutgoing(conn)
			return nil
		}
		if !errors.Is(err, errDialAgain) {
			return ring.plan.outgoingError(err)
		}
	}
}

func (e *Endpoint) openLink(ctx context.Context, plan *Plan) (net.Conn, error) {
	deadline := time.Now().Add(plan.Timeout)
	dialing, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	conn, err := e.dial(dialing, plan.Members[plan.successor()].Address)
	if errors.Is(err, context.DeadlineExceeded) { // not wrapped, lest it pass for the caller's own deadline
		return nil, fmt.Errorf("no answer within %v", plan.Timeout)
	}
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	offer := e.offerMemory(conn)
	accepted, err := sayHello(conn, plan, offer, deadline)
	if !stop() {
		err = ctx.Err()
	}
	if shared := e.endOffer(offer, accepted && err == nil); shared != nil {
		_ = conn.Close()
		return shared, nil
	}
	if accepted { // but no memory was given
		err = cmp.Or(err, errCorrupt)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// sayHello returns no error once the successor's Join has taken the link, and says whether it accepted the offer.
func sayHello(conn net.Conn, plan *Plan, offer *shm.Offer, deadline time.Time) (accepted bool, err error) {
	var ticket []byte
	if offer != nil {
		ticket = offer.Ticket[:]
	}
	var b [headerSize]byte
	(&header{kind: kindHello, size: uint32(len(ticket)), ring: plan.id(), checksum: plan.layout(plan.successor())}).encode(&b)
	_ = conn.SetDeadline(deadline) // fails only if closed, which Write reports
	if _, err := conn.Write(append(b[:], ticket...)); err != nil {
		return false, err
	}
	for {
		if _, err := io.ReadFull(conn, b[:1]); err != nil {
			return false, fmt.Errorf("no answer to the hello: %w", err)
		}
		switch b[0] {
		case answerParked:
			_ = conn.SetDeadline(time.Now().Add(parkLimit + plan.Timeout))
		case answerTaken, answerShared:
			_ = conn.SetDeadline(time.Time{})
			return b[0] == answerShared, nil
		case answerAgain:
			return false, errDialAgain
		case answerStale:
			return false, errStaleRing
		case answerPlans:
			return false, errPlansDiffer
		default:
			return false, errCorrupt
		}
	}
}
