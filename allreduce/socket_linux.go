package allreduce

import (
	"net"

	"golang.org/x/sys/unix"
)

// quietBytes is more than is usually in flight on a link.
const quietBytes = 2 << 20

// setQuiet stops arriving bytes from waking Go's network poller, which would take a core from
// a worker only to find that nobody is asleep. Reads that never block still get every byte.
// If Linux refuses this option or the next, only speed is lost.
func (s *socket) setQuiet(quiet bool) {
	if quiet {
		s.try(wakeWhenFull, &pieces{})
	} else {
		s.try(wakeAtOnce, &pieces{})
	}
}

func wakeWhenFull(fd int, _ [][]byte) (int, error) {
	return 0, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, quietBytes)
}

func wakeAtOnce(fd int, _ [][]byte) (int, error) {
	return 0, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
}

// stopPacing keeps a host's default of BBR from spacing out packets that never leave it.
func (s *socket) stopPacing(peer net.Addr) {
	if tcp, ok := peer.(*net.TCPAddr); ok && tcp.IP.IsLoopback() {
		s.try(useReno, &pieces{})
	}
}

func useReno(fd int, _ [][]byte) (int, error) {
	return 0, unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}
