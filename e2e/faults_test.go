package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// noTimeouts would hang a test whose recovery waited for silence.
var noTimeouts = []string{"--dead-after", "1h"}

func TestAKillCostsOneStepAndNoTimeout(t *testing.T) {
	// Several blocks, so that frames are in flight half-way through a reduce.
	job := sets("model.layers=[{dense: 1024}, relu, {dense: 10}]", "steps=40", "checkpoint.every=15")
	for _, fault := range []string{
		"worker=0,step=20,phase=reduce", "worker=1,step=20,phase=reduce", "worker=2,step=20,phase=reduce",
		"worker=1,step=40,phase=reduce", "worker=0,step=20,phase=compute",
		"worker=0,step=15,phase=checkpoint", "worker=2,step=15,phase=checkpoint", "worker=0,step=40,phase=checkpoint",
	} {
		t.Run(fault, func(t *testing.T) {
			sh := newShell(t)
			run := sh.coord("run", digits, job, noTimeouts, "--json", "--dir", "d", "--workers", 3, "--no-respawn", "--fault", "kill:"+fault)
			first, done := run.Await("ring"), run.Await("done")
			struck, rings := run.Events("fault")[0], run.Events("ring")
			survivors := slices.DeleteFunc(first.Workers, func(s drive.Seat) bool { return s.ID == struck.Worker })
			last := rings[len(rings)-1]
			if !slices.EqualFunc(survivors, last.Workers, func(a, b drive.Seat) bool { return a.PID == b.PID }) || last.Reason != "lost" {
				t.Errorf("after the kill of %s the rings are %+v", struck.Worker, rings)
			}
			if done.Redone > 1 || last.Step < struck.Step {
				t.Errorf("%d steps were redone, from step %d", done.Redone, last.Step)
			}
			sh.wantUndisturbed(done, digits, job)
			sh.coord("verify", "d")
		})
	}
}

func TestAFrozenWorkerIsEvictedAndRejoins(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, "--json", "--workers", 3, "--fault", "freeze:worker=1,step=10,phase=reduce")
	frozen := run.Await("fault").Worker
	if ring := run.Await("ring", because("lost")); seats(frozen)(ring) {
		t.Errorf("the frozen worker is still in %+v", ring)
	}
	run.Await("ring", seats(frozen))
	run.Await("progress")
	sh.wantUndisturbed(sh.interrupt(run), digits, endless)
}

func TestJoinsAndLeavesLoseNoStep(t *testing.T) {
	sh := newShell(t)
	job := slices.Concat(endless, sets("shards=3"))
	run := sh.start("coord", "run", digits, job, noTimeouts, "--json", "--workers", 1,
		"--fault", "join:step=5", "--fault", "join:step=15", "--fault", "join:step=30", "--fault", "leave:worker=0,step=45")
	run.Await("ring", drive.RingOf(3))
	leaver := run.Await("fault", func(e drive.Event) bool { return e.Kind == "leave" }).Worker
	if ring := run.Await("ring", because("leave")); seats(leaver)(ring) || len(ring.Workers) != 3 {
		t.Errorf("the spare has not taken the leaver's seat in %+v", ring)
	}
	run.Await("progress")
	sh.wantUndisturbed(sh.interrupt(run), digits, job)

	done := sh.train(digits, sets("steps=200"), "--fault", "join:step=10", "--fault", "leave:worker=1,step=100")
	if done.Redone != 0 || done.StepsRun != 200 {
		t.Errorf("got %+v", done)
	}
}

func TestASourceKilledWhileHealingIsReplacedByAnother(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, noTimeouts, "--json", "--no-respawn", "--fault", "join:step=10", "--fault", "kill:worker=0,phase=heal")
	killed := run.Await("fault", func(e drive.Event) bool { return e.Kind == "kill" })
	if ring := run.Trains(2, func(e drive.Event) bool { return !seats(killed.Worker)(e) }); ring.Step < 10 {
		t.Errorf("got %+v", ring)
	}
	sh.wantUndisturbed(sh.interrupt(run), digits, endless)
}

func TestTheLastHolderKilledMeansAReplayFromTheCheckpoint(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, sets("checkpoint.every=300"), "--json", "--workers", 1)
	first := run.Await("ring")
	run.Await("checkpoint")
	reached := run.Await("progress", func(e drive.Event) bool { return e.Step%300 > 0 })
	harness.Check(t, syscall.Kill(first.Workers[0].PID, syscall.SIGKILL))
	if ring := run.Await("ring"); ring.Step%300 != 0 || ring.Step == 0 {
		t.Errorf("after step %d the job went on from %d", reached.Step, ring.Step)
	}
	run.Await("progress")
	sh.wantUndisturbed(sh.interrupt(run), digits, endless)
}

func TestAFlippedBitIsRolledBack(t *testing.T) {
	sh := newShell(t)
	job := sets("steps=100", "checkpoint={every: 20, keep: 10}")
	run := sh.coord("run", digits, job, "--json", "--dir", "d", "--workers", 3, "--fault", "flip:worker=1,step=50")
	harness.WantPhrases(t, run.Await("warning").Message, "diverged at step 60")
	run.Await("ring", because("rollback"))
	sh.wantUndisturbed(run.Await("done"), digits, job)
	sh.coord("verify", "d", "--from-start")
}

func TestVerifyFindsWhatALoneReplicaHid(t *testing.T) {
	sh := newShell(t)
	sh.coord("run", digits, sets("steps=60", "checkpoint.every=20"), "--dir", "d", "--workers", 1, "--fault", "flip:step=50")
	verify := sh.start("coord", "verify", "d").Exits(1, "step 60")
	harness.WantPhrases(t, verify.Stdout(), "steps 20 to 40")
}

func TestAFaultThatNeverStrikesFailsTheRun(t *testing.T) {
	sh := newShell(t)
	sh.start("coord", "run", digits, sets("steps=10"), "--fault", "kill:worker=1,step=11").Exits(1, "never struck")
}

func TestARunWithNoWorkersLeftEnds(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, sets("steps=100", "workers.min=2"), "--json", "--no-respawn", "--fault", "kill:worker=1,step=30").Exits(1, "run it again")
	if saved := run.Await("checkpoint"); saved.Step != 30 {
		t.Errorf("the survivor saved step %d", saved.Step)
	}
}

func TestNonfiniteGradientsFailOrAreSkipped(t *testing.T) {
	sh := newShell(t)
	job := sets("optimizer={name: sgd, lr: 1e30}", "steps=20", "data.holdout=0")
	harness.WantPhrases(t, sh.start("coord", "run", digits, job, "--json", "--workers", 3).Exits(1).Await("failed").Error, "step", "finite", "lr")
	job = append(job, sets("nonfinite=skip")...)
	skipping := sh.coord("run", digits, job, "--json", "--dir", t.TempDir(), "--workers", 3)
	harness.WantPhrases(t, skipping.Await("warning").Message, "steps were skipped", "lr")
	sh.wantUndisturbed(skipping.Await("done"), digits, job)
}

func TestABugOnEveryWorkerFailsTheJobWithItsCause(t *testing.T) {
	for option, cause := range map[string]string{"panic_at": "the plug-in has a bug", "crash_at": "the plug-in has a worse bug"} {
		t.Run(option, func(t *testing.T) {
			run := newShell(t).start("coord", "run", digits, endless, sets("optimizer."+option+"=5"), "--json").Exits(1, cause)
			harness.WantPhrases(t, run.Await("failed").Error, cause)
			wantGone(t, run)
		})
	}
}

func TestEndingARunLeavesNothingBehindEvenWithAWorkerFrozen(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			sh := newShell(t)
			run := sh.start("coord", "run", digits, endless, sets("checkpoint.every=10"), "--json", "--workers", 3)
			ring := run.Await("ring")
			run.Await("checkpoint")
			harness.Check(t, syscall.Kill(ring.Workers[1].PID, syscall.SIGSTOP))
			run.Send(signal)
			run.Exits(map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGINT: 130}[signal])
			wantGone(t, run)

			again := sh.start("coord", "run", digits, endless, "--json")
			if ring := again.Trains(2); ring.Step < 10 {
				t.Errorf("the rerun began at step %d", ring.Step)
			}
			sh.wantUndisturbed(sh.interrupt(again), digits, endless)
		})
	}
}

func TestEveryExampleKeepsItsDigestUnderChaos(t *testing.T) {
	jobs, err := filepath.Glob(example("*.yaml"))
	harness.Check(t, err)
	for _, job := range jobs {
		t.Run(filepath.Base(job), func(t *testing.T) {
			sh := newShell(t)
			unbounded := sets("epochs=null", "steps=100000", "schedule=null", "early_stop=null")
			run := sh.start("coord", "run", job, unbounded, "--json", "--workers", 3, "--chaos", "20ms", "--dead-after", "500ms")
			var kinds []string
			for len(kinds) < 5 || !slices.Contains(kinds, "kill") || !slices.Contains(kinds, "freeze") {
				kinds = append(kinds, run.Await("fault").Kind)
			}
			run.Await("ring")
			saved := sh.interrupt(run)
			done := sh.coord("run", job, unbounded, sets(fmt.Sprint("steps=", saved.Step+3)), "--json", "--workers", 8).Await("done")
			sh.wantUndisturbed(done, job, unbounded)
		})
	}
}

func TestChaosEndsWithItsTally(t *testing.T) {
	sh := newShell(t)
	job := slices.Concat(endless, sets("steps=400"))
	run := sh.coord("run", digits, job, "--workers", 3, "--chaos", "100ms", "--dead-after", "300ms")
	faults := strings.Count(run.Stderr(), "fault: ")
	if faults == 0 {
		t.Fatal("no fault struck")
	}
	harness.WantPhrases(t, run.Stdout(), fmt.Sprint("faults  ", faults, " ("), "s lost", sh.train(digits, job).Digest)
}

func TestManyWorkersOnManyShards(t *testing.T) {
	sh := newShell(t)
	job := sets("shards=64", "batch=100", "steps=30")
	run := sh.coord("run", digits, job, noTimeouts, "--json", "--workers", 32, "--set", "workers.min=32")
	run.Await("ring", drive.RingOf(32))
	sh.wantUndisturbed(run.Await("done"), digits, job)
}
