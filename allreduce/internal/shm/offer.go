package shm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const nameSize, proofSize = 16, 16

// Ticket lets its holder accept an Offer. It must travel over an authenticated connection. Its first part
// names a socket, which only processes in the same network namespace can reach. The rest is written
// in the memory, so whoever finds it there has the memory of the process that sent the ticket.
type Ticket [nameSize + proofSize]byte

func (t *Ticket) address() *net.UnixAddr {
	return &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@lockstep-%x", t[:nameSize])}
}

func (t *Ticket) proof() [proofSize]byte { return [proofSize]byte(t[nameSize:]) }

// Offer makes a stream for the first process of this user that asks. Until then it holds no memory.
type Offer struct {
	Ticket   Ticket
	listener *net.UnixListener
	done     chan struct{}
	conn     *Conn
	err      error
}

// NewOffer opens an offer, which must be ended.
func NewOffer() (o *Offer, err error) {
	o = &Offer{done: make(chan struct{})}
	_, _ = rand.Read(o.Ticket[:]) // never fails
	if o.listener, err = net.ListenUnix("unix", o.Ticket.address()); err != nil {
		return nil, err
	}
	go func() {
		defer close(o.done)
		o.conn, o.err = o.serve()
		_ = o.listener.Close()
	}()
	return o, nil
}

// End returns the writing end if the memory was asked for, or why it could not be made. Nothing may be written
// until the ticket's holder has said that Accept worked: only that shows who it was that asked.
func (o *Offer) End() (*Conn, error) {
	_ = o.listener.Close()
	<-o.done
	return o.conn, o.err
}

func (o *Offer) serve() (*Conn, error) {
	for {
		socket, err := o.listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if isOwnUser(socket) {
			return o.give(socket)
		}
		_ = socket.Close()
	}
}

func (o *Offer) give(socket *net.UnixConn) (*Conn, error) {
	fd, memory, err := createMemory()
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	prefixOf(memory).proof = o.Ticket.proof()
	_, _, _ = socket.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil) // if it fails, so does Accept
	return newConn(socket, memory, true), nil
}

// Accept returns the reading end of an offer's stream. It returns neither that nor an error if the offer
// is on another host, has ended or is refused, or if ctx ends: nothing is then wrong at this end.
func Accept(ctx context.Context, ticket Ticket, patience time.Duration) (*Conn, error) {
	socket, err := net.DialUnix("unix", nil, ticket.address())
	if errors.Is(err, unix.ECONNREFUSED) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	_ = socket.SetReadDeadline(time.Now().Add(patience)) // fails only if closed, which the read reports
	memory, err := receiveMemory(socket)
	intact := stop()
	if err != nil {
		_ = socket.Close()
		if ctx.Err() != nil || errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) {
			err = nil
		}
		return nil, err
	}
	_ = socket.SetReadDeadline(time.Time{})
	conn := newConn(socket, memory, false)
	if !intact {
		_ = conn.Close()
		return nil, nil
	}
	if prefixOf(memory).proof != ticket.proof() {
		_ = conn.Close()
		return nil, errors.New("the memory that arrived is not the one that was offered")
	}
	return conn, nil
}

func receiveMemory(socket *net.UnixConn) ([]byte, error) {
	control := make([]byte, unix.CmsgLen(4)) // room for one descriptor
	_, n, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	messages, _ := unix.ParseSocketControlMessage(control[:n])
	for _, message := range messages {
		if fds, _ := unix.ParseUnixRights(&message); len(fds) == 1 {
			defer func() { _ = unix.Close(fds[0]) }()
			return mapMemory(fds[0])
		}
	}
	return nil, errors.New("the memory's descriptor did not arrive")
}
