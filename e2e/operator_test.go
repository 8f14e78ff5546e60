package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

func TestADamagedEtcdIsNamedWithItsCure(t *testing.T) {
	sh := newShell(t)
	job := sets("steps=5")
	sh.coord("run", digits, job, "--dir", "d")
	database := filepath.Join("d", "etcd", "member", "snap", "db")
	harness.Check(t, os.Truncate(sh.path(database), int64(2*os.Getpagesize())))
	sh.start("coord", "run", digits, job, "--dir", "d").Exits(2, "delete it")
	sh.write(database, "not a database")
	sh.start("coord", "run", digits, job, "--dir", "d").Exits(2, "delete it")
}

func TestARunDestroysNoFileThatWasInItsFolder(t *testing.T) {
	sh := newShell(t)
	sh.write("token", "the only copy of a cluster's secret")
	sh.write("address", "1 Main Street")
	sh.start("coord", "run", digits, sets("steps=5"), "--dir", ".").Exits(2, "address")
	harness.Check(t, os.Remove(sh.path("address")))
	sh.coord("run", digits, sets("steps=5"), "--dir", ".")
	harness.WantPhrases(t, contents(t, sh.Dir)[sh.path("token")], "only copy")
}

func TestTheSameCommandResumesARunFromItsFoldersOwnCheckpoint(t *testing.T) {
	sh := newShell(t)
	sh.coord("run", digits, sets("steps=5"), "--dir", "d")
	command := []string{"run", digits, "--json", "--dir", "d", "--set", "optimizer.lr=0.1", "--from", sh.checkpoints("d")[0]}
	sh.coord(command, sets("steps=10"))
	if done := sh.coord(command, sets("steps=12")).Await("done"); done.StepsRun != 2 {
		t.Errorf("going from 10 steps to 12 ran %d", done.StepsRun)
	}
}

func TestSubmittingFromOtherWeightsStartsANewRun(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	c.worker()
	c.coord("submit", digits, sets("steps=5"), "--wait")
	c.coord("export", "digits", "first.safetensors")
	changed := append(sets("steps=8", "optimizer.lr=0.1"), "--from", "first.safetensors")
	want := c.train(digits, changed).Digest
	for _, steps := range []int64{8, 0} {
		if done := c.coord("submit", digits, changed, "--wait", "--json", "--expect-digest", want).Await("done"); done.StepsRun != steps {
			t.Errorf("ran %d steps, want %d", done.StepsRun, steps)
		}
	}
}

func TestAScriptsMistakesAreRefused(t *testing.T) {
	c := newCluster(t, 1)
	c.start("coord", "export", "", "model.safetensors").Exits(2, "JOB is empty")
	c.start("coord", "run", digits, "--expect-digest", "").Exits(2, "--expect-digest")
	here := c.with("LOCKSTEP_ADDR=")
	here.start("coord", "token", "--dir", "typo").Exits(2, "typo", "--addr")
	here.start("coord", "compare", digits, "--optimizers", "adam", "--seeds", "1,1").Exits(2, "twice")
	here.start("coord", "compare", digits, "--vary", "seed=1,2", "--seeds", 3).Exits(2, "override")
	here.start("coord", "compare", digits, "--vary", "workers.min=1,3", "--workers", 2).Exits(2, "workers.min=3: --workers")
}

func TestALoneWorkerThatThawsRedoesNothing(t *testing.T) {
	sh := newShell(t)
	// At the scripted pace, progress well past the start has been reported by then.
	run := sh.coord("run", digits, endless, sets("steps=400"), "--json", "--workers", 1, "--dead-after", "500ms", "--fault", "freeze:step=250")
	run.Await("waiting")
	if done := run.Await("done"); done.Redone > int64(len(run.Events("ring"))) {
		t.Errorf("%d steps count as redone, though the worker kept its state", done.Redone)
	}
}

func TestCtrlCWaitsForAFrozenWorkerThatHoldsTheOnlyState(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, "--json", "--workers", 1, "--fault", "freeze:step=20")
	run.Await("fault")
	if saved := sh.interrupt(run); saved.Step < 20 {
		t.Errorf("step 20 was done, but only %d is saved", saved.Step)
	}
}

func TestChaosKillsEvenWithoutRespawning(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, "--json", "--workers", 2, "--no-respawn", "--chaos", "10ms", "--dead-after", "500ms")
	run.Await("fault", func(e drive.Event) bool { return e.Kind == "kill" })
	run.Await("ring", drive.RingOf(1))
	sh.wantUndisturbed(sh.interrupt(run), digits, endless)
}
