//go:build hosts && linux

package hosts

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// On loopback the same relay must find plain text, or it would prove nothing.
func TestRingTrafficIsEncryptedOffLoopback(t *testing.T) {
	t.Parallel()
	for ip, wantEncrypted := range map[string]bool{headIP: true, "127.0.0.1": false} {
		t.Run(ip, func(t *testing.T) {
			n := newNetwork(t)
			tap := newRelay(n.head, ip+":7000", ip+":7490")
			// With shared memory, a neighbour on the same machine would send nothing past the relay.
			overTCP := n.head
			overTCP.Shell = overTCP.With("LOCKSTEP_SHARED_MEMORY=off")
			tapped := worker(overTCP, "--join", ip, "--listen", ":7490", "--advertise", ip+":7000")
			if wantEncrypted {
				worker(n.machine("10.0.0.2"))
			} else {
				worker(n.head, "--join", ip)
			}
			id := seatOf(t, n.head.SubmitEndless().Trains(2), tapped).ID
			// Only gradients come to so much.
			harness.Eventually(t, "a full recording", func() bool {
				return slices.ContainsFunc(tap.recordings(), func(stream []byte) bool { return len(stream) >= recordingLimit })
			})

			streams := tap.recordings()
			// A worker tells its id to the coordinator that checks its address.
			readable := slices.ContainsFunc(streams, func(stream []byte) bool { return bytes.Contains(stream, []byte(id)) })
			bare := slices.ContainsFunc(streams, func(stream []byte) bool { return !isTLS(stream) })
			if readable == wantEncrypted || bare == wantEncrypted {
				t.Errorf("the id is readable: %t; some bytes are outside TLS records: %t", readable, bare)
			}
			n.head.Finish()
		})
	}
}

// isTLS reports whether a stream is nothing but TLS records, of which the last may be cut short.
func isTLS(stream []byte) bool {
	const header, changeCipherSpec, applicationData = 5, 20, 23
	for len(stream) >= header {
		if stream[0] < changeCipherSpec || stream[0] > applicationData || stream[1] != 3 {
			return false
		}
		stream = stream[min(len(stream), header+int(binary.BigEndian.Uint16(stream[3:]))):]
	}
	return true
}

// recordingLimit is how much is kept of each direction of a connection.
const recordingLimit = 1 << 20

// relay passes connections on, and records how each starts.
type relay struct {
	mu      sync.Mutex
	streams [][]byte
}

func newRelay(m harness.Machine, from, to string) *relay {
	namespace, err := os.Open("/run/netns/" + m.Name)
	harness.Check(m.T, err)
	defer func() { _ = namespace.Close() }()
	r := &relay{}
	listening := make(chan error)
	go func() {
		// The thread is never unlocked, so it ends with this goroutine.
		runtime.LockOSThread()
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			listening <- err
			return
		}
		l, err := new(net.ListenConfig).Listen(m.T.Context(), "tcp", from)
		if listening <- err; err != nil {
			return
		}
		context.AfterFunc(m.T.Context(), func() { _ = l.Close() })
		for caller, err := l.Accept(); err == nil; caller, err = l.Accept() {
			if callee, err := net.Dial("tcp", to); err != nil {
				_ = caller.Close()
			} else {
				go r.pass(callee, caller)
				go r.pass(caller, callee)
			}
		}
	}()
	harness.Check(m.T, <-listening)
	return r
}

func (r *relay) pass(to, from net.Conn) {
	defer func() { _ = to.Close() }()
	var start bytes.Buffer
	_, _ = io.CopyN(io.MultiWriter(&start, to), from, recordingLimit)
	r.mu.Lock()
	r.streams = append(r.streams, start.Bytes())
	r.mu.Unlock()
	_, _ = io.Copy(to, from)
}

// recordings returns the streams that have ended, or reached the limit.
func (r *relay) recordings() [][]byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.streams)
}
