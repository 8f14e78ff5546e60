package allreduce

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep/lockstep/internal/raw"
)

// receivesPerStart keeps a member from putting off its own blocks, which others wait for.
// In a ring of two, each block started is matched by two frames received.
const receivesPerStart = 2

// reduce is one Sum in progress.
type reduce struct {
	ring     *Ring
	ctx      context.Context
	call     call
	operands operands
	blocks   []blockState
	packed   []float32 // lent to operands
	awaited  int       // frames still to come
	lastSent uint64    // the sender's number for the latest frame
	listen   *time.Ticker
	// leastWait ends as the least of all members, since a finished block has passed them all.
	leastWait time.Duration
}

type blockState struct {
	nextHop  int    // at this member
	lastSent uint64 // the sender's number for the block's latest frame
}

func (r *reduce) run(ctx context.Context, ring *Ring, step int64, o operands) error {
	*r = reduce{ring: ring, ctx: ctx, operands: o, blocks: r.blocks, packed: r.packed, listen: r.listen}
	waited := ring.Waited()
	r.leastWait, ring.waitedBefore = waited-ring.waitedBefore, waited
	r.call = call{step, ring.reduces, [3]uint64{uint64(o.f32.length), uint64(o.f64.length), uint64(o.i64.length)}, uint64(o.sum.Rounded)}
	if err := o.check(ring.plan.Members[ring.plan.Rank].Shards); err != nil {
		return err
	}
	if ring.out == nil {
		return r.runAlone()
	}
	r.packed = raw.Reuse(r.packed, o.packedLen())
	r.operands.packed = r.packed
	ring.watch(ctx)
	r.expectFrames()
	if err := r.exchange(); err != nil {
		if reason := r.reasonToStop(); reason != nil {
			return reason
		}
		return ring.plan.incomingError(err)
	}
	return nil
}

// end lets go of the caller's memory.
func (r *reduce) end() {
	if r.ring.failure != nil && r.ring.out != nil {
		r.ring.out.abandon()
	}
	r.operands = operands{}
}

func (r *reduce) runAlone() error {
	for block := range r.operands.blocks() {
		if err := r.reasonToStop(); err != nil {
			return err
		}
		route := r.route(block)
		for hop := range route.lastFold + 1 {
			r.operands.fold(block, route.shards(hop), hop == 0)
		}
		r.operands.finished(block)
	}
	return nil
}

func (r *reduce) route(block int) *route { return &r.ring.routes[block%2] }

func (r *reduce) expectFrames() {
	count, members := r.operands.blocks(), len(r.ring.plan.Members)
	r.blocks = slices.Grow(r.blocks[:0], count)[:count]
	for block := range r.blocks {
		route := r.route(block)
		r.blocks[block] = blockState{nextHop: route.firstHop}
		r.awaited += (route.lastHop - route.firstHop + members) / members
		if route.firstHop == 0 {
			r.awaited--
		}
	}
}

// exchange starts this member's blocks, and between them handles what has arrived.
// It waits only when it has nothing left to start.
func (r *reduce) exchange() error {
	for block := range r.blocks {
		if r.route(block).firstHop != 0 {
			continue
		}
		if r.interrupted() {
			return errInterrupted
		}
		r.visit(block, 0)
		for range min(receivesPerStart, r.awaited) {
			if arrived, err := r.receive(0); err != nil {
				return err
			} else if !arrived {
				break
			}
		}
	}
	for r.awaited > 0 {
		if _, err := r.receive(r.ring.plan.Timeout); err != nil {
			return err
		}
	}
	return r.awaitWritten(r.lastSent)
}

// visit makes a block's next hop at this member. A finished block goes on under the checksum that it came with.
func (r *reduce) visit(block int, checksum uint64) {
	route, state, payload := r.route(block), &r.blocks[block], r.operands.payload(block)
	hop := state.nextHop
	state.nextHop += len(r.ring.plan.Members)
	if hop <= route.lastFold {
		r.operands.fold(block, route.shards(hop), hop == 0)
		r.operands.packing(block).pack()
		checksum = payload.checksum()
	}
	if hop < route.lastHop {
		r.lastSent = r.ring.out.send(&header{
			kind: kindBlock, size: uint32(payload.size()), ring: r.ring.id, call: r.call,
			block: uint32(block), hop: uint32(hop + 1), checksum: checksum, leastWait: r.leastWait,
		}, payload)
		state.lastSent = r.lastSent
	}
	if hop >= route.lastFold {
		r.operands.finished(block)
	}
}

func (r *reduce) receive(patience time.Duration) (arrived bool, err error) {
	if r.interrupted() {
		return false, errInterrupted
	}
	h, err := r.ring.in.next(patience)
	if h == nil {
		return false, err
	}
	if h.call != r.call {
		return false, fmt.Errorf("the calls differ: the sender is in %v, but the receiver is in %v", h.call, r.call)
	}
	block, hop := int(h.block), int(h.hop)
	if block >= len(r.blocks) || hop == 0 || hop != r.blocks[block].nextHop || hop > r.route(block).lastHop {
		return false, fmt.Errorf("block %d arrived out of turn, at hop %d", block, hop)
	}
	// The block has been round the ring, so its last frame is written and at most the news of that is late.
	if err := r.awaitWritten(r.blocks[block].lastSent); err != nil {
		return false, err
	}
	if err := r.ring.in.readPayload(r.operands.payload(block), r.ring.plan.Timeout); err != nil {
		return false, err
	}
	r.awaited--
	r.leastWait = min(r.leastWait, h.leastWait)
	r.operands.packing(block).unpack()
	r.visit(block, h.checksum)
	return true, nil
}

// awaitWritten waits for as long as the successor takes to read, since it may be computing.
// It still listens for pings, or a frozen partner in a ring of two would go unnoticed.
func (r *reduce) awaitWritten(number uint64) error {
	out, timeout := r.ring.out, r.ring.plan.Timeout
	if out.hasWritten(number) {
		return nil
	}
	start, before := time.Now(), r.ring.Waited()
	defer func() { r.ring.waited.Store(int64(before + time.Since(start))) }()
	if out.socket != nil && r.ring.in.spinner.spin(out, func() bool { return out.hasWritten(number) }) {
		return nil
	}
	out.beginSleep()
	defer out.endSleep()
	if r.listen == nil {
		r.listen = time.NewTicker(timeout)
	}
	r.listen.Reset(timeout)
	defer r.listen.Stop()
	for !out.hasWritten(number) {
		if r.interrupted() {
			return errInterrupted
		}
		select {
		case <-out.progress:
		case <-r.ctx.Done():
		case <-r.listen.C:
			if !r.ring.in.isAlive(timeout / pingsPerTimeout / 8) {
				return fmt.Errorf("%w for %v", errSilent, timeout)
			}
		}
	}
	return nil
}

// reasonToStop returns what, other than the incoming link, ends this Sum.
func (r *reduce) reasonToStop() error {
	if err := r.ctx.Err(); err != nil {
		return err
	}
	if r.ring.closed.Load() {
		return errRingClosed
	}
	if r.ring.out != nil {
		if err := r.ring.out.stuck(); err != nil {
			return r.ring.plan.outgoingError(err)
		}
	}
	return nil
}

func (r *reduce) interrupted() bool { return r.reasonToStop() != nil }

func (r *reduce) outgoing() *sender { return r.ring.out }

func (r *reduce) addWait(d time.Duration) { r.ring.waited.Add(int64(d)) }
