//go:build peers

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

func torchFile(name string) string {
	return example(filepath.Join("..", "e2e", "testdata", "torch", name))
}

var (
	resnet      = torchFile("resnet.yaml")
	transformer = torchFile("transformer.yaml")
	quirks      = torchFile("quirks.yaml")
)

func torchShell(t *testing.T) shell {
	return newShell(t).with("LOCKSTEP_PYTHON="+*python, "PYTHONDONTWRITEBYTECODE=1")
}

func childOf(t *testing.T, seat drive.Seat) int {
	t.Helper()
	child, err := drive.ChildOf(seat.PID)
	harness.Check(t, err)
	return child
}

func wantEnded(t *testing.T, pid int) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the end of Python ", pid), func() bool {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return err != nil || strings.Contains(string(stat), ") Z ")
	})
}

// Chaos goes on until it has struck enough, and calm runs must then reach its digest.
func TestTorchGivesOneDigestOnAnyRingAndUnderChaos(t *testing.T) {
	for name, job := range map[string][]string{
		"lstm":        append(sets("model.args.width=16", "schedule=null", "batch=12"), lstm),
		"resnet":      {resnet},
		"transformer": {transformer},
	} {
		t.Run(name, func(t *testing.T) {
			sh := torchShell(t)
			run := sh.start("coord", "run", job, sets("steps=1000000000"), "--json", "--workers", 3, "--chaos", "100ms", "--dead-after", "500ms")
			kinds := map[string]int{}
			for faults := 0; faults < 5 || kinds["kill"] == 0 || kinds["freeze"] == 0; faults++ {
				kinds[run.Await("fault").Kind]++
			}
			run.Await("progress", drive.After(run.Await("ring")))
			got := sh.interrupt(run)
			t.Logf("step %d has digest %s after %v", got.Step, got.Digest, kinds)
			for workers := 1; workers <= 3; workers++ {
				sh.coord("run", job, sets(fmt.Sprint("steps=", got.Step)), "--dir", t.TempDir(), "--workers", workers, "--threads", workers, "--expect-digest", got.Digest)
			}
		})
	}
}

func TestTorchAgreesWithAPlainLoopAndItsExportLoadsStrictly(t *testing.T) {
	for kind, settings := range map[string]func(shell) []string{
		"resnet": func(sh shell) []string {
			return sets(fmt.Sprintf("data.train={inputs: %s, labels: %s}", sh.path("inputs.npy"), sh.path("labels.npy")),
				"optimizer={name: sgd, lr: 0.02, momentum: 0.9, weight_decay: 0.01}")
		},
		"transformer": func(sh shell) []string { return sets("data.train.text="+sh.path("text.txt"), "optimizer.eps=0.0001") },
	} {
		t.Run(kind, func(t *testing.T) {
			sh := torchShell(t)
			sh.start(*python, torchFile("plain.py"), "init", kind).Exits(0)
			sh.coord("run", torchFile(kind+".yaml"), "--dir", "d", settings(sh), sets("model.init="+sh.path("init.safetensors"),
				"model.args.dropout=0", "data.shuffle=false", "data.holdout=null", "clip.norm=0.5", "shards=1", "batch=16", "steps=20"))
			t.Log(sh.start(*python, torchFile("plain.py"), "compare", kind, "d/model.safetensors").Exits(0).Stdout())
		})
	}
}

func TestTorchChildThatIsKilledOrFrozenIsALostWorker(t *testing.T) {
	sh := torchShell(t)
	run := sh.start("coord", "run", resnet, sets("steps=1000000000"), "--json")
	for i, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		child := childOf(t, run.Trains(2).Workers[i])
		harness.Check(t, syscall.Kill(child, signal))
		run.Await("ring", because("lost"), drive.RingOf(1))
		wantEnded(t, child)
	}
	// Even a frozen child goes with its worker.
	seats := run.Trains(2).Workers
	frozen, other := childOf(t, seats[0]), childOf(t, seats[1])
	harness.Check(t, syscall.Kill(frozen, syscall.SIGSTOP))
	harness.Check(t, syscall.Kill(seats[0].PID, syscall.SIGKILL))
	wantEnded(t, frozen)
	run.Trains(1)
	sh.wantUndisturbed(sh.interrupt(run), resnet, nil)
	wantEnded(t, other)
}

func TestTorchDatasetGivesOneDigestAndPrintsOnlyToStderr(t *testing.T) {
	sh := torchShell(t)
	run := sh.coord("run", quirks, "--json", "--dir", "d", "--workers", 3)
	done := run.Await("done")
	if strings.Contains(run.Stdout(), "noise") || done.Eval["accuracy"] < 0.85 {
		t.Errorf("the job printed %s", run.Stdout())
	}
	sh.coord("run", quirks, "--workers", 1, "--expect-digest", done.Digest)
	harness.WantPhrases(t, sh.coord("check", quirks).Stdout(), "203 for training, 40 for evaluation", "dataset(split)", "kinds.weight")
	sh.start("coord", "predict", "d/model.safetensors", "new.csv", "--python", *python).Exits(2, "load_state_dict")
}

func TestTorchMistakesAreNamedOnce(t *testing.T) {
	for quirk, want := range map[string]struct {
		status int
		once   string
	}{
		"raises":     {1, `raise ValueError("the user's own mistake")`},
		"aborts":     {1, "in forward"},
		"imports":    {2, "files beside the job's are not imported"},
		"exits":      {2, "sys.exit(0)"},
		"list":       {2, "must return a torch.nn.Module, not a list"},
		"mean":       {2, `reduction="none"`},
		"counts":     {2, "does not repeat: the same batch"},
		"process":    {2, "does not repeat: two processes"},
		"max_norm":   {2, "changes a parameter"},
		"clamps":     {2, "writes to a parameter"},
		"batch_norm": {2, "has a single row"},
	} {
		t.Run(quirk, func(t *testing.T) {
			sh := torchShell(t)
			sh.write("models.py", "") // nor is a file of the working folder imported
			run := sh.start("coord", "run", quirks, sets("model.args.quirk="+quirk), "--workers", 1).Exits(want.status)
			if output := run.Stdout() + run.Stderr(); strings.Count(output, want.once) != 1 || strings.Contains(output, "<stdin>") {
				t.Errorf("want %q once, and nothing of the child's own code", want.once)
			}
		})
	}
}

func TestTorchModelIsUsedOnlyWithATypedPythonAndResumedOnlyOnTheSameArithmetic(t *testing.T) {
	sh := torchShell(t)
	digits, model := example("data/digits.csv.gz"), "d/model.safetensors"
	sh.coord("run", resnet, "--dir", "d")
	for _, command := range [][]string{{"predict", model, digits}, {"evaluate", model, digits}, {"verify", "d"}} {
		sh.start("coord", command).Exits(2, "--python")
	}
	if lines := strings.Count(sh.coord("predict", model, digits, "--python", *python).Stdout(), "\n"); lines != 1+1797 {
		t.Errorf("predict printed %d lines", lines)
	}
	var score drive.Event
	if sh.start("coord", "evaluate", model, digits, "--python", *python, "--json").Decode(&score); score.Eval["accuracy"] < 0.85 {
		t.Errorf("evaluate gave %v", score.Eval)
	}
	sh.coord("verify", "d", "--python", *python)
	if tuned := sh.train(resnet, "--from", model, sets("steps=1", "optimizer.lr=0.00001")); tuned.Eval["accuracy"] < 0.85 {
		t.Errorf("a step from the model gave %v", tuned.Eval)
	}

	other := sh.with("ATEN_CPU_CAPABILITY=default")
	other.start("coord", "verify", "d", "--python", *python).Exits(2, "was trained with", "DEFAULT")
	other.start("coord", "run", resnet, "--dir", "d", sets("steps=70")).Exits(1, "DEFAULT")
}

func TestTorchJobRunsOnlyOnWorkersWithPythonAndTheSameArithmetic(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	plain := c.worker()
	job := c.start("coord", "submit", resnet, sets("steps=1000000000"), "--python", *python, "--wait", "--json")
	job.Await("waiting", because("python"))
	first := c.worker("--python", *python)
	child := childOf(t, job.Trains(1).Workers[0])
	if _, err := drive.ChildOf(plain.Pid); err == nil {
		t.Error("a worker without --python has a child")
	}

	odd := c
	odd.shell = c.with("ATEN_CPU_CAPABILITY=default")
	odd.worker("--python", *python)
	harness.WantPhrases(t, job.Await("warning").Message, "PyTorch", "DEFAULT")

	c.coord("cancel", "resnet")
	c.coord("submit", digits, sets("steps=5"), "--wait")
	wantEnded(t, child)
	harness.Check(t, first.Signal(syscall.Signal(0)))
}

func TestTorchChildThatHangsEndsWhenItsJobIsCancelled(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	worker := c.worker("--python", *python)
	job := c.start("coord", "submit", quirks, sets("model.args.quirk=hangs"), "--python", *python, "--wait", "--json")
	child := childOf(t, job.Trains(1).Workers[0])
	harness.Eventually(t, "the model to hang", func() bool { return strings.Contains(worker.Stderr(), "now it hangs") })
	c.coord("cancel", "quirks")
	wantEnded(t, child)
	c.coord("submit", digits, sets("steps=5"), "--wait")
}

func TestTorchPackageThatWorkersLackFailsTheJobOnce(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	c.worker("--python", *python)
	c.worker("--python", *python)
	submit := c.with("PYTHONPATH="+torchFile(""), "PYTHONDONTWRITEBYTECODE=1").
		start("coord", "submit", quirks, sets("model.args.quirk=imports"), "--python", *python, "--wait").Exits(1, "No module named 'models'")
	if n := strings.Count(submit.Stdout()+submit.Stderr(), "import models"); n != 1 {
		t.Errorf("the traceback was printed %d times", n)
	}
}
