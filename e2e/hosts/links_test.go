//go:build hosts && linux

package hosts

import (
	"strings"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// In a ring of three every pair is a link, so the job can only go on by dropping one end.
func TestARingGetsRoundABadLink(t *testing.T) {
	t.Parallel()
	for name, verdict := range map[string]string{"one way is silently dropped": "drop", "connections are reset": "reject with tcp reset"} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t)
			deaf := n.machine("10.0.0.3")
			a, b, bystander := worker(n.machine("10.0.0.2")), worker(deaf), worker(n.machine("10.0.0.4"))
			watch := n.head.SubmitEndless()
			whole := watch.Trains(3)
			ends := []string{seatOf(t, whole, a).Address, seatOf(t, whole, b).Address}

			deaf.Run("nft", "table ip fault { chain in { type filter hook input priority 0; ip saddr 10.0.0.2 meta l4proto tcp "+verdict+"; }; }")
			watch.Await("warning", says(ends...))
			// Each try of the link that fails buys the rest twice as long in peace.
			for _, span := range []string{"4s", "8s"} {
				watch.Await("warning", says("benched for "+span))
				seatOf(t, watch.Trains(2), bystander)
			}
			harness.WantPhrases(t, n.serve.Stderr(), "the link from worker")
			if joins := strings.Count(n.serve.Stderr(), "worker joined"); joins != 3 {
				t.Errorf("heartbeats flowed throughout, yet workers joined %d times", joins)
			}

			deaf.Run("nft", "delete table ip fault")
			watch.Trains(3)
			n.head.Finish()
		})
	}
}

func says(phrases ...string) func(drive.Event) bool {
	return func(e drive.Event) bool {
		for _, phrase := range phrases {
			if !strings.Contains(e.Message, phrase) {
				return false
			}
		}
		return true
	}
}
