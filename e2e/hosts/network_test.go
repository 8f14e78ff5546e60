//go:build hosts && linux

// Package hosts tests what only happens between machines, on network namespaces and disks that it makes.
// It needs root, iproute2 and nftables.
package hosts

import (
	"crypto/rand"
	"flag"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

func TestMain(m *testing.M) {
	// Most of these tests wait on a timeout, not on a core.
	_ = flag.Set("test.parallel", "4")
	harness.Main(m)
}

// headIP is the address of the coordinator's machine.
const headIP = "10.0.0.1"

// network is machines on one switch, which has no way out. The head runs a coordinator, and the clients.
type network struct {
	shell     harness.Shell
	hub, head harness.Machine
	serve     *harness.Process
}

func newNetwork(t *testing.T) *network {
	t.Parallel()
	n := &network{shell: harness.NewShell(t).With("LOCKSTEP_TOKEN="+rand.Text(), "LOCKSTEP_ADDR="+headIP, "LOCKSTEP_JOIN="+headIP)}
	n.hub = n.shell.NewMachine()
	n.hub.Run("ip", "link", "add", "switch", "up", "type", "bridge")
	n.head = n.machine(headIP)
	n.serve = n.head.Coord("serve", "--listen", "0.0.0.0", "--dir", t.TempDir())
	return n
}

func (n *network) machine(ip string) harness.Machine {
	m := n.shell.NewMachine()
	n.attach(m, ip)
	return m
}

func (n *network) attach(m harness.Machine, ip string) {
	n.hub.Run("ip", "link", "set", m.Plug(ip, n.hub.Shell), "master", "switch")
}

// worker starts one, and waits for its admission.
func worker(m harness.Machine, args ...string) *harness.Process {
	m.T.Helper()
	w := m.Coord(append([]string{"worker", "--threads", "1"}, args...)...)
	harness.Eventually(m.T, "a worker's admission", func() bool {
		if strings.Contains(w.Stderr(), "coord: ") {
			m.T.Fatal("the worker gave up")
		}
		return strings.Contains(w.Stderr(), "joined")
	})
	return w
}

// seatOf returns the seat of a process.
func seatOf(t *testing.T, ring drive.Event, w *harness.Process) drive.Seat {
	t.Helper()
	for _, seat := range ring.Workers {
		if seat.PID == w.Pid {
			return seat
		}
	}
	t.Fatalf("process %d is not in %+v", w.Pid, ring)
	return drive.Seat{}
}
