package trust

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/health"
)

const (
	// maxPending bounds the connections that have not yet proved the token. One
	// more closes the oldest, so silent callers cannot keep an honest one out.
	maxPending = 256
	// acceptPause lets a passing shortage, as of descriptors, ease.
	acceptPause = 20 * time.Millisecond
)

// Port authenticates the callers of one listener, and sorts them by channel.
type Port struct {
	key      *Key
	config   *tls.Config
	listener net.Listener
	channels map[string]*channel
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	health   *health.Server
	checkers *channel

	mu      sync.Mutex
	crowd   int
	pending []*net.Conn // oldest first; pointers, because a net.Conn need not be comparable
}

// Serve takes over l, and closes it on an error too.
func (k *Key) Serve(l net.Listener, channels ...string) (*Port, error) {
	if k.short && !isLoopback(l.Addr()) {
		_ = l.Close()
		return nil, fmt.Errorf("listening on %s: %w", l.Addr(), ErrShortToken)
	}
	p := &Port{key: k, config: k.config(channels...), listener: l, channels: map[string]*channel{}, health: health.NewServer()}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	for _, name := range channels {
		p.channels[name] = p.newChannel()
	}
	p.checkers = p.newChannel()
	p.running.Go(p.serveHealth)
	p.running.Go(p.accept)
	return p, nil
}

// Channel returns the authenticated callers of a channel that was named to Serve.
// Closing it leaves the port and its other channels open.
func (p *Port) Channel(name string) net.Listener {
	c, ok := p.channels[name]
	if !ok {
		panic(fmt.Sprintf("trust: channel %q was not named to Serve", name))
	}
	return c
}

// Expect makes room for so many more callers at once. Without it, a crowd of honest ones would close each other's handshakes.
func (p *Port) Expect(crowd int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.crowd = crowd
}

// Addr returns the listener's address.
func (p *Port) Addr() net.Addr { return p.listener.Addr() }

// Close closes the listener and every channel. Connections already accepted from a channel stay open.
func (p *Port) Close() error {
	p.cancel()
	err := p.listener.Close()
	p.running.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (p *Port) accept() {
	defer p.cancel()
	for p.ctx.Err() == nil {
		bare, err := p.listener.Accept()
		switch {
		case err == nil:
			p.addPending(&bare)
			p.running.Go(func() { p.admit(&bare) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			select {
			case <-time.After(acceptPause):
			case <-p.ctx.Done():
			}
		}
	}
}

func (p *Port) addPending(bare *net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.pending) >= maxPending+p.crowd {
		_ = (*p.pending[0]).Close()
		p.pending = slices.Delete(p.pending, 0, 1)
	}
	p.pending = append(p.pending, bare)
}

func (p *Port) removePending(bare *net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = slices.DeleteFunc(p.pending, func(c *net.Conn) bool { return c == bare })
}

func (p *Port) closePending() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, bare := range p.pending {
		_ = (*bare).Close()
	}
}

func (p *Port) admit(bare *net.Conn) {
	stop := context.AfterFunc(p.ctx, func() { _ = (*bare).Close() })
	conn, to, err := p.greet(*bare)
	stop()
	// A health checker proves nothing, so it goes on counting as pending.
	if to != p.checkers {
		p.removePending(bare)
	}
	if err != nil || !to.deliver(conn) {
		_ = (*bare).Close()
	}
}

func (p *Port) greet(bare net.Conn) (net.Conn, *channel, error) {
	defer limitHandshake(bare)()
	if isPlainGRPC(bare) {
		return bare, p.checkers, nil
	}
	server := tls.Server(bare, p.config)
	name, err := p.key.handshake(server)
	if err != nil {
		return nil, nil, err
	}
	conn, err := settleAsServer(server)
	return conn, p.channels[name], err
}

// channel is the net.Listener of one channel.
type channel struct {
	address net.Addr
	conns   chan net.Conn
	ctx     context.Context
	cancel  context.CancelFunc
}

func (p *Port) newChannel() *channel {
	c := &channel{address: p.Addr(), conns: make(chan net.Conn)}
	c.ctx, c.cancel = context.WithCancel(p.ctx)
	return c
}

func (c *channel) deliver(conn net.Conn) bool {
	select {
	case c.conns <- conn:
		return true
	case <-c.ctx.Done():
	case <-time.After(handshakeTimeout):
	}
	return false
}

func (c *channel) Accept() (net.Conn, error) {
	select {
	case conn := <-c.conns:
		return conn, nil
	case <-c.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (c *channel) Close() error {
	c.cancel()
	return nil
}

func (c *channel) Addr() net.Addr { return c.address }
