package rpc

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"

	"github.com/lockstep/lockstep/internal/trust"
)

// The channels of a worker's port.
const (
	RingChannel  = "ring"
	StateChannel = "state"
	// IdentityChannel answers with the worker's id, and closes.
	IdentityChannel = "identity"
)

// maxID bounds a member's id.
const maxID = 256

// Identify returns the id of the worker that listens on address.
func Identify(ctx context.Context, key *trust.Key, dial trust.Dialer, address string) (string, error) {
	conn, err := key.Dial(ctx, dial, address, IdentityChannel)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	id, err := io.ReadAll(io.LimitReader(conn, maxID))
	if err != nil {
		return "", fmt.Errorf("reading the id of the worker at %s: %w", address, err)
	}
	return string(id), nil
}

// IsLoopback reports whether an address, as HOST:PORT, is a loopback IP address.
func IsLoopback(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && parsed.Addr().IsLoopback()
}

// Listen opens a TCP port, or says what to do about it.
func Listen(address string) (net.Listener, error) {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s (%w): stop what is using it, or choose another with --listen", address, err)
	}
	return l, nil
}
