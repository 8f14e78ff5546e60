package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

func TestTCPAloneGivesTheSameDigest(t *testing.T) {
	sh, job := newShell(t), sets("steps=60")
	sh.wantUndisturbed(sh.with("LOCKSTEP_SHARED_MEMORY=off").train(digits, job, "--workers", 3, "--fault", "kill:step=20,phase=reduce"), digits, job)
	sh.with("LOCKSTEP_SHARED_MEMORY=maybe").start("coord", "run", digits).Exits(2, "LOCKSTEP_SHARED_MEMORY", "on or off")
}

// Linux holds a process's shared memory to its limit on the size of files.
func TestAWorkerShortOfSharedMemoryWarnsOnceAndTrains(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	short := c.worker()
	pid := c.members()[0].PID
	harness.Check(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 1 << 20, Max: 1 << 20}, nil))
	c.worker()
	job := c.submitEndless()
	job.Trains(2)
	c.worker()
	job.Trains(3)
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	harness.Check(t, err)
	if links := strings.Count(string(maps), "lockstep-ring"); links != 1 {
		t.Errorf("%d of its links are shared, but it can only make the incoming one so", links)
	}
	c.Finish()
	if warnings := strings.Count(short.Stderr(), "links use TCP"); warnings != 1 {
		t.Errorf("it warned %d times", warnings)
	}
}
