package e2e

import (
	"math"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/gauge"
)

func TestBenchTimesSumsOnThisMachine(t *testing.T) {
	sh := newShell(t)
	table := sh.with("TMPDIR="+sh.Dir).coord("bench", "--threads", 1, "--time", "1ms").Stdout()
	harness.WantPhrases(t, table, "2 workers", "BANDWIDTH", "4.0 KiB", "16 MiB")
	if left := contents(t, sh.Dir); len(left) > 0 {
		t.Errorf("%d files were left", len(left))
	}
	sh.start("coord", "bench", digits, "--workers", 9).Exits(2, "at most 8")
	sh.start("coord", "bench", sets("batch=8")).Exits(2, "name its file")
}

func TestBenchFindsTheSlowWorkerOfACluster(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	c.start("coord", "bench").Exits(2, "0 workers free")
	c.worker()
	slow := c
	slow.shell = c.with(harness.PaceVariable + "=100ms")
	slowPID := slow.worker().Pid

	var got struct {
		Workers   int
		Allreduce []struct{ Bytes, Seconds float64 }
		Step      gauge.Step
	}
	c.coord("bench", digits, endless, "--json", "--time", "500ms").Decode(&got)
	if got.Workers != 2 || len(got.Step.Workers) != 2 || len(got.Allreduce) != 4 || got.Allreduce[0].Seconds <= 0 || got.Step.Seconds < 0.09 {
		t.Fatalf("got %+v", got)
	}
	for _, member := range c.members() {
		for _, w := range got.Step.Workers {
			if w.ID == member.ID && (w.Waiting < got.Step.Seconds/2) != (member.PID == slowPID) || math.Abs(w.Compute+w.Network+w.Waiting-got.Step.Seconds) > 1e-9 {
				t.Errorf("the slow worker has pid %d, but %+v has the times %+v", slowPID, member, w)
			}
		}
	}
	harness.WantPhrases(t, c.coord("status").Stdout(), "0 jobs")
}
