// Package shm carries a one-way stream of bytes between two processes through memory that both have mapped.
//
// The memory has no name in any file system, so it goes when its last process does. It is passed over
// a Unix socket, which then only wakes an end that sleeps, and tells it when the other end is gone.
package shm

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// Capacity is how many bytes a stream holds unread: two of a ring's largest float32 blocks.
	Capacity = 2 << 20
	// stride is how much an end copies before it tells the other, so that both copy at once.
	stride = 8 << 10

	prefixSize = 4 << 10
	memorySize = prefixSize + Capacity
)

var errReaderLeft = errors.New("the receiver closed the link")

// waking is what one end sends to wake the other.
var waking = []byte{0}

// prefix starts the memory. A circular buffer follows it.
type prefix struct {
	writer, reader end
	proof          [proofSize]byte
}

// end is what one end tells the other. Each field has to itself the two cache lines that a processor fetches together.
type end struct {
	position atomic.Uint64 // bytes moved so far
	_        [120]byte
	asleep   atomic.Bool // it wants a byte on the socket when the other's position moves
	_        [124]byte
}

func prefixOf(memory []byte) *prefix { return (*prefix)(unsafe.Pointer(unsafe.SliceData(memory))) }

// Conn is one end of a stream. The end that made the Offer may only write, and the other only read.
// One goroutine at a time may do so; any may set a deadline or close.
type Conn struct {
	net.Conn // the socket
	writes   bool
	wake     func() // the other end
	wakings  [64]byte

	mu           sync.Mutex // held while the memory is touched
	memory       []byte     // nil once closed
	mine, theirs *end
	position     uint64
	limit        uint64 // of position, when theirs was last read
}

// newConn takes over socket and memory.
func newConn(socket *net.UnixConn, memory []byte, writes bool) *Conn {
	p := prefixOf(memory)
	c := &Conn{Conn: socket, writes: writes, memory: memory, mine: &p.reader, theirs: &p.writer}
	if writes {
		c.mine, c.theirs = c.theirs, c.mine
	}
	raw, _ := socket.SyscallConn() // fails only for a socket that was never open
	// If this fails, the other end is gone or has bytes enough to wake it.
	send := func(fd uintptr) { _, _ = unix.Write(int(fd), waking) }
	c.wake = func() { _ = raw.Control(send) }
	return c
}

// Try writes or reads as much of the pieces as it can without waiting.
func (c *Conn) Try(pieces [][]byte) (moved int, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memory == nil {
		return 0, false
	}
	start, told := c.position, c.position
	for _, piece := range pieces {
		for len(piece) > 0 && c.canMove() {
			piece = piece[c.move(piece):]
			if c.position-told >= stride {
				told = c.position
				c.mine.position.Store(told)
			}
		}
		if len(piece) > 0 {
			break
		}
	}
	if c.position != told {
		c.mine.position.Store(c.position)
	}
	if c.position != start && c.theirs.asleep.Load() && c.theirs.asleep.Swap(false) {
		c.wake()
	}
	return int(c.position - start), true
}

func (c *Conn) canMove() bool {
	if c.position == c.limit {
		if c.limit = c.theirs.position.Load(); c.writes {
			c.limit += Capacity
		}
	}
	return c.position != c.limit
}

// move stays within the buffer whatever the other end has stored.
func (c *Conn) move(piece []byte) (n int) {
	at := c.position % Capacity
	buffer := c.memory[prefixSize+at:][:min(c.limit-c.position, Capacity-at, stride)]
	if c.writes {
		n = copy(buffer, piece)
	} else {
		n = copy(piece, buffer)
	}
	c.position += uint64(n)
	return n
}

// Read returns io.EOF once the writer is gone and all that it wrote has been read.
func (c *Conn) Read(b []byte) (int, error) { return c.moveSome(b) }

// Write notices that the reader is gone only when it has to wait for room.
func (c *Conn) Write(b []byte) (written int, err error) {
	for written < len(b) && err == nil {
		var n int
		n, err = c.moveSome(b[written:])
		written += n
	}
	if errors.Is(err, io.EOF) {
		err = errReaderLeft
	}
	return written, err
}

func (c *Conn) moveSome(b []byte) (int, error) {
	var err error
	for {
		if n, _ := c.Try([][]byte{b}); n > 0 || len(b) == 0 {
			return n, nil
		}
		if errors.Is(err, unix.ECONNRESET) { // the other end left a waking unread
			return 0, io.EOF
		}
		if err != nil {
			return 0, err
		}
		err = c.sleep()
	}
}

// sleep looks once more after it has asked to be woken, so that no move of the other end goes unseen.
func (c *Conn) sleep() error {
	c.mu.Lock()
	if c.memory == nil {
		c.mu.Unlock()
		return net.ErrClosed
	}
	c.mine.asleep.Store(true)
	ready := c.canMove()
	if ready {
		c.mine.asleep.Store(false)
	}
	c.mu.Unlock()
	if ready {
		return nil
	}
	_, err := c.Conn.Read(c.wakings[:])
	return err
}

// SetWriteDeadline bounds the wait for room, which is a read of the socket.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.SetReadDeadline(t) }

// Close ends a Read or Write in progress. What has been written can still be read at the other end.
func (c *Conn) Close() error {
	err := c.Conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.memory != nil {
		err = errors.Join(err, unix.Munmap(c.memory))
		c.memory, c.mine, c.theirs = nil, nil, nil
	}
	return err
}
