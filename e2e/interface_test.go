package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

func TestAJobInJSONWithEveryCommonKeyTrainsFromAnotherFolder(t *testing.T) {
	sh := newShell(t).with("PATH=")
	harness.Check(t, os.Mkdir(sh.path("project"), 0o755))
	table := "id,zip,size,sold,price\n"
	for i := range 60 {
		table += fmt.Sprintf("row%d,%d,%d,%t,%d\n", i, 1000+i%3, i%10, i%10 > 2, 5000*(i%10))
	}
	sh.write("project/rows.csv", table+"x,1001,NA,true,0\ny,,3,true,0\nz,1001,3,,\n")
	sh.write("project/job.json", `{"name": "example", "seed": 1,
"data": {"train": {"table": "rows.csv", "label": "sold", "ignore": ["id", "price"], "categorical": ["zip"]}, "holdout": 0.25, "split_seed": 4, "shuffle": true},
"model": {"name": "sequential", "layers": [{"dense": 8}, "relu", {"dense": 2}], "loss": "cross_entropy", "class_weight": "balanced"},
"optimizer": {"name": "adamw", "lr": 0.05}, "no_decay": ["*.bias"], "schedule": {"name": "cosine", "warmup": 3, "min_lr": 0.0001}, "clip": {"value": 0.5},
"batch": 16, "shards": 4, "epochs": 10, "steps": 20, "early_stop": {"patience": 9}, "workers": {"min": 1, "max": 2}, "checkpoint": {"every": 5, "keep": 2}}`)
	const job = "project/job.json"
	harness.WantPhrases(t, sh.coord("check", job).Stdout(), `"zip"`, "3 categories", `"size"`, "2 classes", "left out", "parameters", "memory")
	sh.start("coord", "check", job, sets("data.train.ignore=[price]")).Exits(2, `"id"`, "ignore", "rows.csv:")

	run := sh.coord("run", job, "--json", "--workers", 3)
	ring, done := run.Await("ring"), run.Await("done")
	if len(ring.Workers) != 2 || done.Step != 20 || done.Eval["auc"] < 0.9 || len(sh.checkpoints("runs/example")) != 2 {
		t.Errorf("got %+v and %+v", ring, done)
	}
	sh.start("coord", "run", job, sets("steps=25")).Exits(2, "steps", "schedule")
	var replay struct{ From, Step int64 }
	if sh.coord("verify", "runs/example", "--json").Decode(&replay); replay.Step != 20 || replay.From >= 20 {
		t.Errorf("verify replayed %+v", replay)
	}

	model := sh.path("runs", "example", "model.safetensors")
	harness.WantPhrases(t, sh.coord("predict", model, "project/rows.csv", "--keep", "id").Stdout(), "id,prediction,p_false,p_true\nrow0,false,")
	if tuned := sh.train(job, sets("model.init="+model, "steps=1", "optimizer.lr=1e-4")); tuned.Eval["auc"] < 0.9 {
		t.Errorf("from the trained weights: %+v", tuned)
	}
	// The label's deviation is some 14,000, and the loss is of the scaled label.
	price := sh.train(job, sets("data.train.label=price", "data.train.ignore=[id, sold]", "model={layers: [{dense: 1}], loss: mse}")).Eval
	if scale := price["rmse"] / math.Sqrt(price["loss"]); scale < 12000 || scale > 17000 {
		t.Errorf("rmse is not in the label's units: %v", price)
	}
}

func TestTheRateAndTheFirstProgressOfEachRingAreAsDocumented(t *testing.T) {
	sh := newShell(t)
	const steps, batch, pace = 40, 2, 2 * time.Millisecond
	run := sh.coord("run", digits, endless, sets(fmt.Sprint("steps=", steps), fmt.Sprint("batch=", batch)), "--json", "--no-respawn", "--fault", "kill:worker=1,step=20")
	all := run.Events("")
	host, _ := os.Hostname()
	for _, ring := range run.Events("ring") {
		first := run.Await("progress", func(e drive.Event) bool { return e.Generation == ring.Generation })
		if seat := ring.Workers[0]; first.Step != ring.Step+1 || seat.Host != host || seat.ID == "" || seat.PID == 0 || seat.Address == "" {
			t.Errorf("%+v was followed by %+v", ring, first)
		}
	}
	// No step is quicker than its sleep, and all of them lie within the run.
	took := time.Duration(steps * batch / run.Await("done").Rate * float64(time.Second))
	if whole := all[len(all)-1].Time.Sub(run.Started); took < steps*pace || took > whole {
		t.Errorf("by samples_per_s the steps took %s, in a run of %s", took, whole)
	}
}

func TestEveryClientTakesATokenFileAndPrintsJSON(t *testing.T) {
	c := newCluster(t, 1)
	c.write("secret", c.token+"\n")
	c.shell = c.with("LOCKSTEP_TOKEN=the-file-wins-over-this", "LOCKSTEP_ADDR=", "LOCKSTEP_JOIN=")
	secret := []string{"--token-file", "secret"}
	c.serve(0, secret, "--store", "file://"+c.path("store"))
	// The first address is of a coordinator that is down.
	addresses := freeAddress() + "," + c.addresses[0]
	c.start("worker", secret, "--join", addresses, "--threads", 3).Logs("joined", 1)
	reach := append([]string{"--addr", addresses, "--json"}, secret...)
	want := func(field string, value any, args ...any) {
		t.Helper()
		var printed map[string]any
		if c.coord(append(args, reach)...).Decode(&printed); !strings.Contains(fmt.Sprint(printed[field]), fmt.Sprint(value)) {
			t.Errorf("coord %v printed %v, want %v as %s", args, printed, value, field)
		}
	}

	want("token", c.token, "token")
	want("members", "threads:3", "status")
	want("name", "digits", "submit", digits, endless, "--pause-at", 5)
	follower := c.start("coord", "watch", "digits", reach)
	follower.Await("waiting", because("paused"))
	want("step", 5, "export", "digits", "model.safetensors")
	want("name", "digits", "resume", "digits")
	follower.Await("progress")

	submitter := c.start("coord", "submit", digits, endless, "--wait", reach)
	submitter.Await("progress")
	submitter.Send(syscall.SIGINT)
	submitter.Exits(130, "goes on")
	detached := time.Now()
	follower.Await("progress", func(e drive.Event) bool { return e.Time.After(detached) })
	want("state", "paused", "pause", "digits")
	want("state", "cancelled", "cancel", "digits")

	var last struct{ Event, Error string }
	lines := strings.Split(strings.TrimSpace(follower.Exits(1).Stdout()), "\n")
	if harness.Check(t, json.Unmarshal([]byte(lines[len(lines)-1]), &last)); last.Event != "failed" || last.Error == "" {
		t.Errorf("a cancelled job ended with %+v", last)
	}
	if saved, _ := filepath.Glob(c.path("store", "digits", "step-*")); len(saved) == 0 {
		t.Error("--store holds no checkpoint")
	}
	c.start("coord", "status", "--addr", c.addresses[0], "--token-file", "absent").Exits(2, "absent")
}

func TestARunGivesItsWorkersTheirThreadsAndCopiesItsLog(t *testing.T) {
	sh := newShell(t)
	run := sh.start("coord", "run", digits, endless, "--json", "--dir", "d", "--workers", 1, "--threads", 3, "--verbose")
	run.Trains(1)
	var members []struct{ Threads int }
	if sh.coord("members", "--dir", "d", "--json").Decode(&members); len(members) != 1 || members[0].Threads != 3 {
		t.Errorf("the members are %+v", members)
	}
	run.Logs("worker joined", 1)
	if got := sh.coord("__completeNoDesc", "pause", "--dir", "d", "").Stdout(); got != "digits\n:4\n" {
		t.Errorf("a Tab offers %q", got)
	}
	sh.interrupt(run)
}

func TestBothProgramsTellTheirVersionAndRefuseWhatTheyDoNotKnow(t *testing.T) {
	sh := newShell(t)
	for _, program := range []string{"coord", "worker"} {
		harness.WantPhrases(t, sh.start(program, "--version").Exits(0).Stdout(), program+" version ", "(protocol ", "numerics ")
		harness.WantPhrases(t, sh.start(program, "completion", "zsh").Exits(0).Stdout(), "#compdef "+program)
		sh.start(program, "completion", "bsh").Exits(2, "bash")
		sh.start(program, "trian").Exits(2)
		sh.start(program, "--jion").Exits(2, "--jion", "--help")
	}
}

// Kills have a test of their own.
func TestEveryKindOfFaultStrikesInEveryPhase(t *testing.T) {
	for _, kind := range []string{"join", "leave", "freeze"} {
		t.Run(kind, func(t *testing.T) {
			sh := newShell(t)
			var faults []string
			for i, phase := range []string{"compute", "reduce", "checkpoint"} {
				faults = append(faults, "--fault", fmt.Sprintf("%s:worker=%d,step=%d,phase=%s", kind, i, 10*(i+1), phase))
			}
			run := sh.start("coord", "run", digits, endless, sets("checkpoint.every=10"), faults, "--json", "--workers", 4, "--dead-after", "500ms")
			for range 3 {
				run.Await("fault", func(e drive.Event) bool { return e.Kind == kind })
			}
			run.Await("progress")
			sh.wantUndisturbed(sh.interrupt(run), digits, endless)
		})
	}
}

func TestTheHTTPPortShrugsOffGarbage(t *testing.T) {
	sh := newShell(t)
	address := freeAddress()
	run := sh.start("coord", "run", digits, endless, noTimeouts, "--json", "--http", address)
	run.Trains(2)
	for _, garbage := range []string{strings.Repeat("\xff", 1<<16) + "\r\n\r\n", "GET / HTTP/1.1\r\nHost: " + strings.Repeat("x", 2<<20), ""} {
		conn, err := net.Dial("tcp", address)
		harness.Check(t, err)
		defer func() { _ = conn.Close() }()
		if garbage == "" && !*slow { // silence is borne for some seconds
			break
		}
		harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Deadline)))
		_, _ = io.WriteString(conn, garbage)
		if _, err := io.ReadAll(conn); os.IsTimeout(err) {
			t.Errorf("it kept a connection that sent %.20q", garbage)
		}
	}
	after := time.Now()
	run.Await("progress", func(e drive.Event) bool { return e.Time.After(after) })
	if rings := run.Events("ring"); len(rings) != 1 {
		t.Errorf("the ring was disturbed: %+v", rings)
	}
	sh.wantUndisturbed(sh.interrupt(run), digits, endless)
}
