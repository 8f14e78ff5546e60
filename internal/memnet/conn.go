package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"
)

// bufferSize is how many unread bytes one direction of a connection holds before Write blocks.
const bufferSize = 256 << 10

// stream is one direction of a connection.
type stream struct {
	from, to *Host
	packets  []packet
	buffered int
	changed  event

	writerClosed bool
	ended        bool  // a packet with an error has been sent
	refused      error // what Write gets from now on
}

// packet is some bytes or, last of all, the error that ends the stream.
type packet struct {
	arrives time.Time
	data    []byte
	err     error
}

// end sends err after the bytes in flight. Like them, it is held up by a cut or a freeze.
func (s *stream) end(err error) {
	if !s.ended {
		s.ended = true
		s.packets = append(s.packets, packet{arrives: time.Now().Add(s.from.network.latency), err: err})
	}
	s.changed.fire()
}

// reset loses the bytes in flight, and reports whether the stream was still of use.
func (s *stream) reset() bool {
	if s.refused != nil {
		return false
	}
	s.packets, s.buffered, s.ended, s.refused = nil, 0, false, syscall.ECONNRESET
	s.end(syscall.ECONNRESET)
	return true
}

type conn struct {
	network                     *Network
	local, remote               address
	in, out                     *stream
	readDeadline, writeDeadline time.Time
}

// unusable returns why a call with this deadline must fail, whatever the other end does.
func (c *conn) unusable(deadline time.Time) error {
	switch {
	case c.out.writerClosed:
		return net.ErrClosed
	case c.out.from.dead:
		return syscall.ECONNRESET
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *conn) Read(b []byte) (int, error) {
	n, s := c.network, c.in
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := c.unusable(c.readDeadline); err != nil || len(b) == 0 {
			return 0, c.opError("read", err)
		}
		if len(s.packets) == 0 || n.heldUp(s.from, s.to) {
			n.wait(&s.changed, nil, c.readDeadline)
			continue
		}
		p := &s.packets[0]
		if time.Now().Before(p.arrives) {
			n.wait(&s.changed, nil, c.readDeadline, p.arrives)
			continue
		}
		if p.err != nil {
			return 0, c.opError("read", p.err)
		}
		count := copy(b, p.data)
		if p.data = p.data[count:]; len(p.data) == 0 {
			s.packets = s.packets[1:]
		}
		s.buffered -= count
		s.changed.fire()
		return count, nil
	}
}

func (c *conn) Write(b []byte) (written int, err error) {
	n, s := c.network, c.out
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		err := c.unusable(c.writeDeadline)
		// The news that the other end is gone has to travel too.
		if err == nil && s.refused != nil && !n.heldUp(s.to, s.from) {
			err = s.refused
		}
		if err != nil || len(b) == 0 {
			return written, c.opError("write", err)
		}
		count := min(len(b), bufferSize-s.buffered)
		if count == 0 {
			n.wait(&s.changed, nil, c.writeDeadline)
			continue
		}
		data := bytes.Clone(b[:count])
		n.corrupt(s, data)
		s.packets = append(s.packets, packet{arrives: time.Now().Add(n.latency), data: data})
		s.buffered += count
		s.changed.fire()
		if b, written = b[count:], written+count; len(b) == 0 {
			return written, nil
		}
	}
}

// opError leaves nil and io.EOF as they are.
func (c *conn) opError(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // never wrapped
		return err
	}
	return &net.OpError{Op: op, Net: c.local.Network(), Source: c.local, Addr: c.remote, Err: err}
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	c.out.writerClosed = true
	c.out.end(io.EOF)
	if c.in.refused == nil {
		c.in.refused = syscall.EPIPE
	}
	c.in.changed.fire()
	if c.in.writerClosed {
		c.network.streams = slices.DeleteFunc(c.network.streams, func(s *stream) bool { return s == c.in || s == c.out })
	}
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetReadDeadline(t)
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadline(&c.readDeadline, t, c.in) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(&c.writeDeadline, t, c.out) }

func (c *conn) setDeadline(deadline *time.Time, t time.Time, s *stream) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	*deadline = t
	s.changed.fire()
	return nil
}
