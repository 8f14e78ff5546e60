package allreduce

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/lockstep/lockstep/allreduce/internal/shm"
)

const sharingVariable = "LOCKSTEP_SHARED_MEMORY"

// CheckEnvironment reports a value of LOCKSTEP_SHARED_MEMORY that means nothing. Listen calls it.
func CheckEnvironment() error {
	_, err := sharingWanted()
	return err
}

func sharingWanted() (bool, error) {
	switch value := os.Getenv(sharingVariable); strings.ToLower(value) {
	case "", "on":
		return shm.Supported, nil
	case "off":
		return false, nil
	default:
		return false, fmt.Errorf("%s is %q: set it to on or off", sharingVariable, value)
	}
}

// mayShare is false for a connection that is not the system's own, such as a simulated one.
func (e *Endpoint) mayShare(conn net.Conn) bool {
	return e.shares && (bareSocket(conn) != nil || socketUnder(conn) != nil)
}

// offerMemory is nil if the link is to stay on conn.
func (e *Endpoint) offerMemory(conn net.Conn) *shm.Offer {
	if !e.mayShare(conn) {
		return nil
	}
	offer, err := shm.NewOffer()
	e.warnOfTCP(err)
	return offer
}

// endOffer returns the offer's memory if the successor has accepted it.
func (e *Endpoint) endOffer(offer *shm.Offer, accepted bool) *shm.Conn {
	if offer == nil {
		return nil
	}
	shared, err := offer.End()
	e.warnOfTCP(err)
	if shared != nil && !accepted {
		_ = shared.Close()
		return nil
	}
	return shared
}

// acceptMemory is nil if the link is to stay on its connection.
func (e *Endpoint) acceptMemory(ctx context.Context, link *parkedLink, patience time.Duration) *shm.Conn {
	if link.hello.size == 0 || !e.mayShare(link.conn) {
		return nil
	}
	shared, err := shm.Accept(ctx, link.ticket, patience)
	e.warnOfTCP(err)
	return shared
}

func (e *Endpoint) warnOfTCP(cause error) {
	if cause != nil && e.Warn != nil && !e.warned.Swap(true) {
		e.Warn(fmt.Errorf("cannot share memory with workers on this host, so links use TCP, which is slower (%s=off chooses that): %w", sharingVariable, cause))
	}
}
