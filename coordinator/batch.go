package coordinator

import (
	"fmt"
	"maps"

	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
)

// maxBatch bounds the events that share one write to etcd, and those that wait for the next.
const maxBatch = 256

// request is an event on its way to the machine.
type request struct {
	event machine.Event
	// from is the session that it came on, if any.
	from *session
	// reply, if not nil, has room for the machine's answer.
	reply chan error
}

// post queues a request. Ticks queue like the rest, so none overtakes a heartbeat.
func (t *term) post(r request) {
	select {
	case t.requests <- r:
	case <-t.ctx.Done():
	}
}

// ask returns a gRPC status, once the request's effects have been carried out.
func (t *term) ask(r request) error {
	r.reply = make(chan error, 1)
	t.post(r)
	select {
	case err := <-r.reply:
		return err
	case <-t.ctx.Done():
		return errNotLeader
	}
}

func (t *term) apply(ev machine.Event) error { return t.ask(request{event: ev}) }

// batch is the effects of the events that came while etcd was busy with the last one.
// They share a write, so a crowd of workers waits for the disk a few times, and not once each.
type batch struct {
	*term
	writes map[string]proto.Message
	// then is what must wait for the writes, in order.
	then []func()
}

// decide feeds the machine until the term ends.
func (t *term) decide() {
	for {
		select {
		case first := <-t.requests:
			t.decideBatch(first)
		case <-t.ctx.Done():
			return
		}
	}
}

func (t *term) decideBatch(first request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return
	}
	b := batch{term: t, writes: map[string]proto.Message{}}
	b.take(first)
	for range len(t.requests) {
		b.take(<-t.requests)
	}
	_ = b.add(t.machine.Apply(machine.CaughtUp{}))
	if err := b.commit(); err != nil {
		t.unsure = true
		t.end(fmt.Errorf("writing to etcd: %w", err))
		return
	}
	for _, do := range b.then {
		do()
	}
}

func (b *batch) take(r request) {
	var refusal error
	if _, joins := r.event.(machine.Joined); joins {
		refusal = b.join(r.from, r.event)
	} else if r.from == nil || b.sessions[r.from.id] == r.from { // not since evicted
		refusal = b.add(b.machine.Note(r.event))
	}
	if r.reply != nil {
		b.then = append(b.then, func() { r.reply <- refusal })
	}
}

// join admits a worker, in place of its earlier stream if the end of that went unnoticed.
func (b *batch) join(s *session, hello machine.Event) error {
	if b.sessions[s.id] != nil {
		_ = b.add(b.machine.Note(machine.StreamClosed{Member: s.id}))
	}
	b.sessions[s.id] = s
	refusal := b.add(b.machine.Note(hello))
	if refusal != nil {
		delete(b.sessions, s.id)
	}
	return refusal
}

// add takes an event's effects, and passes on its refusal. The orders are for the sessions of this moment, whatever the batch does next.
func (b *batch) add(effects machine.Effects, refusal error) error {
	maps.Copy(b.writes, effects.Writes)
	for _, o := range effects.Orders {
		if s := b.sessions[o.To]; s != nil {
			b.then = append(b.then, func() { s.send(o.Order) })
		}
	}
	for _, e := range effects.Evicted {
		s := b.sessions[e.Member]
		delete(b.sessions, e.Member)
		b.then = append(b.then, func() {
			b.log.Info("worker gone", zap.String("worker", e.Member), zap.String("because", e.Reason))
			if s != nil {
				s.close(e.Reason)
			}
		})
	}
	b.then = append(b.then, func() { b.feeds.publish(effects) })
	return refusal
}

func (b *batch) commit() error {
	if len(b.writes) == 0 {
		return nil
	}
	records := make(map[string][]byte, len(b.writes))
	for key, record := range b.writes {
		records[key] = nil
		if record != nil {
			var err error
			if records[key], err = (protojson.MarshalOptions{UseProtoNames: true}).Marshal(record); err != nil {
				return err
			}
		}
	}
	return b.leadership.Commit(b.ctx, records)
}
