package allreduce

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/allreduce/internal/shm"
	"github.com/lockstep/lockstep/internal/trust"
)

const (
	// maxParked bounds the links that wait for a Join; one more closes the oldest. A healthy member has one.
	maxParked = 64
	// parkLimit bounds their wait. A sender that is still there then dials again.
	parkLimit = time.Minute
	// rememberedRings is how many past rings are refused at once. Links of older ones are never taken either.
	rememberedRings = 256
)

// An endpoint answers a hello with answerParked or answerStale, and later a parked
// link with one of the others. Nothing else travels against a link's direction.
// No flipped bit turns one answer into another.
const (
	answerParked byte = 0x11
	answerStale  byte = 0x22 // the endpoint has left that ring
	answerTaken  byte = 0x33
	answerPlans  byte = 0x44 // the plans differ
	answerAgain  byte = 0x55 // parked for too long
	answerShared byte = 0x66 // taken, and moved to the memory that the hello offered
)

// Endpoint is a worker's address for rings. It outlasts them: each Join makes a new one.
type Endpoint struct {
	// Warn, if set before the first Join, is told once if memory cannot be shared, so that TCP is used.
	Warn   func(error)
	warned atomic.Bool
	shares bool

	listener net.Listener
	dial     func(ctx context.Context, address string) (net.Conn, error)
	port     io.Closer // nil unless Listen made it
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	parked  []*parkedLink // oldest first
	arrival chan struct{} // closed and replaced when a link says hello
	past    []uint64      // rings that need no more links; oldest first
}

type parkedLink struct {
	conn     net.Conn
	hello    header        // zero until it has been answered
	ticket   shm.Ticket    // if hello has a size
	released chan struct{} // closed once park has let go of conn
}

// Listen opens an endpoint on a TCP address. All members need the same token,
// which must have 16 or more characters unless they are all on loopback.
func Listen(address, token string) (*Endpoint, error) {
	const channel = "ring"
	key, err := trust.NewKey(token)
	if err := errors.Join(err, CheckEnvironment()); err != nil {
		return nil, err
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	port, err := key.Serve(l, channel)
	if err != nil {
		return nil, err
	}
	e := NewEndpoint(port.Channel(channel), func(ctx context.Context, address string) (net.Conn, error) {
		return key.Dial(ctx, nil, address, channel)
	})
	e.port = port
	return e, nil
}

// NewEndpoint makes an endpoint over connections that l and dial have already authenticated.
// It takes over l, and accepts no more links after l's first error.
func NewEndpoint(l net.Listener, dial func(ctx context.Context, address string) (net.Conn, error)) *Endpoint {
	e := &Endpoint{listener: l, dial: dial, arrival: make(chan struct{})}
	e.shares, _ = sharingWanted()
	e.ctx, e.cancel = context.WithCancel(context.Background())
	e.running.Go(e.accept)
	return e
}

// Addr returns the address that the endpoint listens on.
func (e *Endpoint) Addr() string { return e.listener.Addr().String() }

// Close stops listening, and ends any Join in progress. Rings already joined stay open.
func (e *Endpoint) Close() error {
	e.cancel()
	err := e.listener.Close()
	if e.port != nil {
		err = e.port.Close()
	}
	e.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (e *Endpoint) accept() {
	defer e.cancel()
	for {
		conn, err := e.listener.Accept()
		if err != nil {
			return
		}
		link := &parkedLink{conn: conn, released: make(chan struct{})}
		e.add(link)
		e.running.Go(func() { e.park(link) })
	}
}

func (e *Endpoint) add(link *parkedLink) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.parked) == maxParked {
		_ = e.parked[0].conn.Close()
		e.parked = slices.Delete(e.parked, 0, 1)
	}
	e.parked = append(e.parked, link)
}

// park holds a link until a Join takes it, its sender gives up, or time runs out.
func (e *Endpoint) park(link *parkedLink) {
	conn := link.conn
	stop := context.AfterFunc(e.ctx, func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(parkLimit))
	greeted := e.greet(link)
	if greeted {
		// A parked sender is silent, so this ends with its close, the deadline or take's interrupt.
		_, _ = conn.Read(make([]byte, 1))
	}
	if e.remove(link) {
		if greeted {
			_ = answer(conn, answerAgain)
		}
		_ = conn.Close()
	}
	stop()
	close(link.released)
}

// greet reads the hello and, if it is not stale, offers the link to Join.
func (e *Endpoint) greet(link *parkedLink) bool {
	var b [headerSize]byte
	if _, err := io.ReadFull(link.conn, b[:]); err != nil {
		return false
	}
	hello, err := decodeHeader(&b)
	if err != nil || hello.kind != kindHello || hello.size > uint32(len(link.ticket)) {
		return false
	}
	if _, err := io.ReadFull(link.conn, link.ticket[:hello.size]); err != nil {
		return false
	}
	if e.isPast(hello.ring) {
		_ = answer(link.conn, answerStale)
		return false
	}
	if answer(link.conn, answerParked) != nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	link.hello = hello
	close(e.arrival)
	e.arrival = make(chan struct{})
	return true
}

// remove is false if the link has been taken or pushed out.
func (e *Endpoint) remove(link *parkedLink) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	before := len(e.parked)
	e.parked = slices.DeleteFunc(e.parked, func(l *parkedLink) bool { return l == link })
	return len(e.parked) < before
}

// take waits for a link of the ring.
func (e *Endpoint) take(ctx context.Context, ring uint64) (*parkedLink, error) {
	for {
		e.mu.Lock()
		arrival := e.arrival
		i := slices.IndexFunc(e.parked, func(l *parkedLink) bool { return l.hello.kind == kindHello && l.hello.ring == ring })
		if i >= 0 {
			link := e.parked[i]
			e.parked = slices.Delete(e.parked, i, i+1)
			e.mu.Unlock()
			_ = link.conn.SetReadDeadline(longAgo)
			<-link.released
			return link, nil
		}
		e.mu.Unlock()
		select {
		case <-arrival:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (e *Endpoint) isPast(ring uint64) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Contains(e.past, ring)
}

func (e *Endpoint) setPast(ring uint64, past bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.past = slices.DeleteFunc(e.past, func(id uint64) bool { return id == ring })
	if past {
		e.past = append(e.past[max(len(e.past)+1-rememberedRings, 0):], ring)
	}
}

// answer cannot block for long: the sender is waiting for it, and one byte fits any buffer.
func answer(conn net.Conn, b byte) error {
	_ = conn.SetWriteDeadline(time.Now().Add(defaultTimeout))
	if _, err := conn.Write([]byte{b}); err != nil {
		return fmt.Errorf("answering its hello: %w", err)
	}
	return nil
}
