package allreduce

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/allreduce/internal/shm"
)

// socket does I/O that never blocks, which net.Conn lacks. It lets Sum move bytes on its own
// goroutine, with no hand-off or wake-up. It reports no errors: a try that fails moves nothing,
// and the blocking call that follows finds out why. A nil socket never moves anything.
type socket struct {
	raw    syscall.RawConn
	shared *shm.Conn // in place of raw

	// The arguments and results of run are fields, so that a try allocates no closure.
	run       func(fd uintptr)
	operation func(fd int, pieces [][]byte) (int, error)
	pieces    pieces
	moved     int
	err       error
}

// bareSocket is nil unless conn is shared memory, or TCP with nothing on top.
func bareSocket(conn net.Conn) *socket {
	if shared, ok := conn.(*shm.Conn); ok {
		return &socket{shared: shared}
	}
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	s := &socket{raw: raw}
	s.run = func(fd uintptr) { s.moved, s.err = s.operation(int(fd), s.pieces[:]) }
	return s
}

// socketUnder is nil unless conn is TLS over TCP. Only readable may be called on it.
func socketUnder(conn net.Conn) *socket {
	if encrypted, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return bareSocket(encrypted.NetConn())
	}
	return nil
}

// try returns how many bytes moved, and whether the only obstacle, if any, was having to wait.
func (s *socket) try(operation func(int, [][]byte) (int, error), p *pieces) (moved int, healthy bool) {
	if s == nil {
		return 0, false
	}
	if s.shared != nil {
		return s.shared.Try(p[:]) // an option has no pieces, so nothing is done for it
	}
	s.operation, s.pieces = operation, *p
	err := s.raw.Control(s.run)
	s.pieces = pieces{}
	if err != nil || s.err != nil {
		return 0, err == nil && errors.Is(s.err, unix.EAGAIN)
	}
	return s.moved, s.moved > 0
}

func (s *socket) read(p *pieces) (n int, healthy bool) { return s.try(unix.Readv, p) }

func (s *socket) write(p *pieces) int {
	n, _ := s.try(unix.Writev, p)
	return n
}

// readable reports whether any bytes have arrived.
func (s *socket) readable() bool {
	n, _ := s.try(pollReadable, &pieces{})
	return n > 0
}

func pollReadable(fd int, _ [][]byte) (int, error) {
	return unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
}
