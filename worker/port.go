package worker

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
)

// port is where others reach a worker: for ring links, for its state, and to check who it is.
type port struct {
	*trust.Port
	rings *allreduce.Endpoint
	offer offer

	closed   context.Context
	shut     context.CancelFunc
	handlers sync.WaitGroup
}

func (w *worker) openPort(address string) error {
	address, err := rpc.WithPort(address, "0")
	if err != nil {
		return err
	}
	l, err := w.Network.Listen(address)
	if err != nil {
		return err
	}
	p := &port{}
	if p.Port, err = w.key.Serve(l, rpc.RingChannel, rpc.StateChannel, rpc.IdentityChannel); err != nil {
		return err
	}
	p.closed, p.shut = context.WithCancel(context.Background())
	p.rings = allreduce.NewEndpoint(p.Channel(rpc.RingChannel), func(ctx context.Context, address string) (net.Conn, error) {
		return w.key.Dial(ctx, w.Network.Dial, address, rpc.RingChannel)
	})
	p.rings.Warn = func(err error) { w.Log.Warn("no shared memory", zap.Error(err)) }
	p.handle(rpc.StateChannel, func(conn net.Conn) { w.sendState(conn, &p.offer) })
	p.handle(rpc.IdentityChannel, func(conn net.Conn) { _, _ = io.WriteString(conn, w.ID) })
	w.port = p
	return nil
}

// handle answers each caller of a channel, and then hangs up.
func (p *port) handle(channel string, answer func(net.Conn)) {
	l := p.Channel(channel)
	p.handlers.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			p.handlers.Go(func() {
				defer context.AfterFunc(p.closed, func() { _ = conn.Close() })()
				answer(conn)
				_ = conn.Close()
			})
		}
	})
}

func (p *port) close() {
	p.shut()
	_ = p.rings.Close()
	_ = p.Close()
	p.handlers.Wait()
}

// address returns where other members are to dial this worker, opening the port if need be.
// The interface that reaches the leader is taken to reach them too; the host's name plays no part.
func (w *worker) address(leader *rpc.Leader) (string, error) {
	local := leader.LocalAddr().String()
	host, _, _ := net.SplitHostPort(local)
	if w.port == nil {
		listen := ":0"
		if rpc.IsLoopback(local) && !leader.Public && w.Advertise == "" {
			listen = net.JoinHostPort(host, "0")
		}
		if err := w.openPort(listen); err != nil {
			return "", err
		}
	}
	bound, port, _ := net.SplitHostPort(w.port.Addr().String())
	if w.Advertise != "" {
		return advertised(w.Advertise, port, host, leader)
	}
	if ip, err := netip.ParseAddr(bound); err == nil && !ip.IsUnspecified() {
		if ip.IsLoopback() && (leader.Public || !rpc.IsLoopback(local)) {
			return "", fmt.Errorf("other machines cannot reach --listen %s: listen on :%s, or leave the flag out", w.Listen, port)
		}
		host = bound
	}
	return net.JoinHostPort(host, port), nil
}

// advertised completes --advertise. On the leader's host, a name that means loopback passes
// the leader's check but means something else to other machines. As an IP, reacher translates it.
func advertised(given, port, host string, leader *rpc.Leader) (string, error) {
	address, err := rpc.WithPort(given, port)
	remote := leader.RemoteAddr().String()
	if leaderHost, _, _ := net.SplitHostPort(remote); err == nil && (leaderHost == host || rpc.IsLoopback(remote)) {
		if resolved, err := net.ResolveTCPAddr("tcp", address); err == nil && resolved.IP.IsLoopback() {
			return resolved.String(), nil
		}
	}
	return address, err
}

// reacher returns how to dial members. One that joined over loopback is on the
// leader's host, so a worker elsewhere finds it where it finds the leader.
func reacher(leader *rpc.Leader) func(address string) string {
	remote := leader.RemoteAddr().String()
	return func(address string) string {
		if !rpc.IsLoopback(address) || rpc.IsLoopback(remote) {
			return address
		}
		host, _, _ := net.SplitHostPort(remote)
		_, port, _ := net.SplitHostPort(address)
		return net.JoinHostPort(host, port)
	}
}
