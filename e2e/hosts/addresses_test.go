//go:build hosts && linux

package hosts

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

func TestWorkersFindAddressesThatTheOthersReach(t *testing.T) {
	n := newNetwork(t)
	// Its first interface leads nowhere, as docker0 does.
	twoFaced := n.shell.NewMachine()
	twoFaced.Plug("10.9.0.2", n.hub.Shell)
	n.attach(twoFaced, "10.0.0.2")
	remote := worker(twoFaced)
	plain := n.machine("10.0.0.3")
	worker(plain)
	worker(n.head, "--join", "127.0.0.1")
	worker(n.head, "--join", n.head.Name)
	worker(n.head, "--advertise", n.head.Name)

	watch := n.head.SubmitEndless()
	ring := watch.Trains(5)
	harness.WantPhrases(t, seatOf(t, ring, remote).Address, "10.0.0.2:")

	for _, wrong := range []struct {
		on            harness.Machine
		flag, address string
	}{
		{twoFaced, "--advertise", "10.9.0.2"},
		{plain, "--advertise", "10.0.0.99"},
		{plain, "--advertise", "127.0.0.1"},
		{plain, "--advertise", seatOf(t, ring, remote).Address},
		{plain, "--listen", "127.0.0.1:7490"},
		{plain, "--listen", plain.Name + ":7490"},
	} {
		wrong.on.Coord("worker", wrong.flag, wrong.address).Exits(2, wrong.flag, wrong.address)
	}
	// The coordinator could reach this one, but no other machine could.
	n.head.Coord("worker", "--join", "127.0.0.1", "--listen", "127.0.0.1:7490").Exits(2, "--listen 127.0.0.1:7490")

	if warnings := watch.Events("warning"); slices.ContainsFunc(warnings, says("link")) {
		t.Errorf("a member could not reach another: %+v", warnings)
	}
	n.head.Finish()
}

func TestAShortTokenStaysOnLoopback(t *testing.T) {
	n := newNetwork(t)
	short := n.machine("10.0.0.2").With("LOCKSTEP_TOKEN=secret")
	short.Coord("serve", "--listen", "0.0.0.0", "--dir", t.TempDir()).Exits(2, "too short")
	short.Coord("worker").Exits(2, "too short")
	short.Coord("status").Exits(2, "too short")

	short.Coord("serve", "--dir", t.TempDir())
	short.Coord("status", "--addr", "127.0.0.1").Exits(0)
	short.Coord("worker", "--join", "127.0.0.1", "--listen", "10.0.0.2").Exits(2, "too short")
}
