// Package memnet is an in-memory network with faults, for tests under testing/synctest.
//
// Its connections behave as TCP's do: they are buffered and ordered, and bytes held up
// by a fault arrive once it is lifted. It starts no goroutines, and blocks only on channels.
package memnet

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// firstFreePort is where ports for "HOST:0" and for dialing start.
const firstFreePort = 32768

// Network is a set of hosts. Make it inside the bubble that uses it.
type Network struct {
	latency time.Duration

	mu      sync.Mutex // guards all hosts, listeners and connections too
	changed event      // a fault was lifted, or a host died
	hosts   map[string]*Host
	streams []*stream // both directions of every connection with an open end, oldest first
	cuts    []*Fault
	flips   []*flip
}

// New returns a network on which bytes take latency to arrive.
func New(latency time.Duration) *Network {
	return &Network{latency: latency, hosts: map[string]*Host{}}
}

// Host is one process on the network.
type Host struct {
	network   *Network
	name      string
	listeners map[int]*listener
	nextPort  int
	dead      bool
	freeze    *Fault // nil unless frozen
}

// Host returns the live host of that name. If there is none, or it was killed, this starts one.
func (n *Network) Host(name string) *Host {
	n.mu.Lock()
	defer n.mu.Unlock()
	if h := n.hosts[name]; h == nil || h.dead {
		n.hosts[name] = &Host{network: n, name: name, listeners: map[int]*listener{}, nextPort: firstFreePort}
	}
	return n.hosts[name]
}

type address struct {
	host string
	port int
}

func (address) Network() string  { return "memnet" }
func (a address) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func parseAddress(s string) (a address, err error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		return a, err
	}
	a.host = host
	a.port, err = strconv.Atoi(port)
	return a, err
}

func (h *Host) freePort() int {
	for h.nextPort++; h.listeners[h.nextPort] != nil; {
		h.nextPort++
	}
	return h.nextPort
}

// Listen opens "NAME:PORT" or ":PORT". Port 0 picks a free one.
func (h *Host) Listen(at string) (net.Listener, error) {
	a, err := parseAddress(at)
	if err != nil {
		return nil, err
	}
	h.network.mu.Lock()
	defer h.network.mu.Unlock()
	switch {
	case h.dead:
		err = net.ErrClosed
	case a.host != "" && a.host != h.name:
		err = syscall.EADDRNOTAVAIL
	case h.listeners[a.port] != nil:
		err = syscall.EADDRINUSE
	case a.port == 0:
		a.port = h.freePort()
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: a.Network(), Addr: a, Err: err}
	}
	l := &listener{host: h, address: address{h.name, a.port}}
	h.listeners[a.port] = l
	return l, nil
}

// Dial connects to "NAME:PORT". It takes a round trip, and hangs while either direction is held up.
func (h *Host) Dial(ctx context.Context, to string) (net.Conn, error) {
	a, err := parseAddress(to)
	if err != nil {
		return nil, err
	}
	conn, err := h.dial(ctx, a)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: a.Network(), Addr: a, Err: err}
	}
	return conn, nil
}

func (h *Host) dial(ctx context.Context, to address) (*conn, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	answered := time.Now().Add(2 * n.latency)
	for {
		far := n.hosts[to.host]
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case h.dead:
			return nil, net.ErrClosed
		case time.Now().Before(answered):
			n.wait(&n.changed, ctx.Done(), answered)
		case far == nil:
			return nil, fmt.Errorf("no such host: %w", os.ErrNotExist)
		case n.heldUp(h, far) || n.heldUp(far, h):
			n.wait(&n.changed, ctx.Done())
		case far.listeners[to.port] == nil:
			return nil, syscall.ECONNREFUSED
		default:
			return far.listeners[to.port].connect(h), nil
		}
	}
}

// event wakes the goroutines that wait for something to change.
type event struct{ fired chan struct{} }

func (e *event) fire() {
	if e.fired != nil {
		close(e.fired)
		e.fired = nil
	}
}

// wait unlocks the network until e fires, done closes, or the first of the non-zero times comes.
func (n *Network) wait(e *event, done <-chan struct{}, times ...time.Time) {
	if e.fired == nil {
		e.fired = make(chan struct{})
	}
	fired := e.fired
	n.mu.Unlock()
	defer n.mu.Lock()
	var alarm <-chan time.Time
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) > 0 {
		timer := time.NewTimer(time.Until(slices.MinFunc(times, time.Time.Compare)))
		defer timer.Stop()
		alarm = timer.C
	}
	select {
	case <-fired:
	case <-done:
	case <-alarm:
	}
}

// wakeAll makes every blocked call look again.
func (n *Network) wakeAll() {
	n.changed.fire()
	for _, s := range n.streams {
		s.changed.fire()
	}
}

type listener struct {
	host    *Host
	address address
	backlog []*conn
	closed  bool
	changed event
}

// connect returns the dialer's end of a new connection.
func (l *listener) connect(from *Host) *conn {
	n := l.host.network
	there, back := &stream{from: from, to: l.host}, &stream{from: l.host, to: from}
	n.streams = append(n.streams, there, back)
	source := address{from.name, from.freePort()}
	l.backlog = append(l.backlog, &conn{network: n, local: l.address, remote: source, in: there, out: back})
	l.changed.fire()
	return &conn{network: n, local: source, remote: l.address, in: back, out: there}
}

func (l *listener) Accept() (net.Conn, error) {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.closed {
		if len(l.backlog) > 0 {
			c := l.backlog[0]
			l.backlog = l.backlog[1:]
			return c, nil
		}
		n.wait(&l.changed, nil)
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.host.network.mu.Lock()
	defer l.host.network.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if l.closed {
		return
	}
	for _, c := range l.backlog {
		c.close()
	}
	l.closed, l.backlog = true, nil
	delete(l.host.listeners, l.address.port)
	l.changed.fire()
}

func (l *listener) Addr() net.Addr { return l.address }
