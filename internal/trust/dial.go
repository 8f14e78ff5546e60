package trust

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// Dialer opens a connection that is not yet authenticated. The nil Dialer uses TCP.
type Dialer func(ctx context.Context, address string) (net.Conn, error)

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Dial connects to one channel of the port at address, and returns once each end has accepted the other.
// The result is the bare *net.TCPConn if both ends see a loopback connection, and is encrypted otherwise.
func (k *Key) Dial(ctx context.Context, dial Dialer, address, channel string) (net.Conn, error) {
	conn, err := k.dial(ctx, dial, address, channel)
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", address, err)
	}
	return conn, nil
}

func (k *Key) dial(ctx context.Context, dial Dialer, address, channel string) (net.Conn, error) {
	// A host name can be judged only once it has been resolved, in greet.
	if to, err := netip.ParseAddrPort(address); k.short && err == nil && !to.Addr().IsLoopback() && !to.Addr().IsUnspecified() {
		return nil, ErrShortToken
	}
	if dial == nil {
		dial = dialTCP
	}
	bare, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = bare.Close() })
	conn, err := k.greet(bare, channel)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = bare.Close()
		return nil, err
	}
	return conn, nil
}

func (k *Key) greet(bare net.Conn, channel string) (net.Conn, error) {
	if k.short && !isLoopback(bare.RemoteAddr()) {
		return nil, ErrShortToken
	}
	defer limitHandshake(bare)()
	conn := tls.Client(bare, k.config(channel))
	if _, err := k.handshake(conn); err != nil {
		return nil, err
	}
	return settleAsClient(conn)
}

// limitHandshake sets a deadline. That fails only on a closed connection, which its next use reports.
func limitHandshake(conn net.Conn) (lift func()) {
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	return func() { _ = conn.SetDeadline(time.Time{}) }
}
