package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// Ports come from below the range that the kernel hands out, so no connection takes one meanwhile.
var firstPort, portsTaken = mathrand.N(10000), atomic.Int32{}

func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 20000+(firstPort+int(portsTaken.Add(1)))%10000)
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
}

// cluster is a shell whose clients and workers know their coordinators and the token.
type cluster struct {
	shell
	token     string
	addresses []string
}

func newCluster(t *testing.T, coordinators int) cluster {
	c := cluster{token: rand.Text()}
	for range coordinators {
		c.addresses = append(c.addresses, freeAddress())
	}
	list := strings.Join(c.addresses, ",")
	c.shell = newShell(t).with("LOCKSTEP_TOKEN="+c.token, "LOCKSTEP_ADDR="+list, "LOCKSTEP_JOIN="+list)
	return c
}

func (c cluster) serve(i int, args ...any) *process {
	return c.start("coord", append([]any{"serve", "--listen", c.addresses[i], "--dir", fmt.Sprint("coord", i)}, args...)...)
}

// worker starts one with an empty cache of its own, and waits for its admission.
func (c cluster) worker(args ...any) *process {
	c.T.Helper()
	w := c.with("LOCKSTEP_CACHE="+c.T.TempDir()).start("worker", append(args, "--threads", 1)...)
	w.Logs("joined", 1)
	return w
}

func (c cluster) submitEndless(settings ...string) *process {
	return c.start("coord", "submit", digits, endless, sets(settings...), "--wait", "--json")
}

func (c cluster) members() (members []drive.Seat) {
	c.T.Helper()
	c.coord("members", "--json").Decode(&members)
	return members
}

func TestAClusterNeedsNoSetUpAndNoSharedDisk(t *testing.T) {
	sh := newShell(t)
	sh = sh.with("HOME=" + sh.Dir)
	serve := sh.start("coord", "serve", "--listen", "127.0.0.1:0")
	serve.Logs("leading", 1)
	secret, err := os.Stat(sh.path(".lockstep", "token"))
	harness.Check(t, err)
	if secret.Mode() != 0o600 {
		t.Errorf("the token's mode is %v", secret.Mode())
	}

	job := sets("steps=100")
	sh.coord("submit", digits, job, "--pause-at", 40)
	watch := sh.start("coord", "watch", "digits", "--json")
	harness.WantPhrases(t, watch.Await("waiting").Reason, "0 workers")
	sh.start("coord", "export", "digits", "early.safetensors").Exits(2, "no checkpoint")
	paste := strings.TrimSpace(sh.coord("token").Stdout())
	sh.with("HOME="+t.TempDir(), "LOCKSTEP_CACHE="+t.TempDir()).start("sh", "-c", "exec env "+paste)
	if paused := watch.Await("waiting", because("paused")); paused.Step != 40 {
		t.Errorf("paused at step %d", paused.Step)
	}
	harness.WantPhrases(t, sh.coord("status").Stdout(), "digits", "paused", "40/100")
	harness.WantPhrases(t, sh.coord("members").Stdout(), "idle")
	sh.coord("resume", "digits")
	done := watch.Exits(0).Await("done")

	sh.coord("export", "digits", "model.safetensors")
	sh.coord("run", digits, job, "--dir", "alone", "--workers", 1, "--expect-digest", done.Digest)
	exported, err := os.ReadFile(sh.path("model.safetensors"))
	harness.Check(t, err)
	if contents(t, sh.path("alone"))[sh.path("alone", "model.safetensors")] != string(exported) {
		t.Error("the cluster's model differs from that of coord run")
	}

	sh.coord("submit", digits, job, "--wait", "--expect-digest", done.Digest)
	sh.start("coord", "submit", digits, job, sets("seed=2")).Exits(2, "seed", "--fresh")
	sh.start("coord", "resume", "digits").Exits(2, "done")
	sh.start("coord", "status", "digit").Exits(2, `"digits"`)
	sh.start("coord", "submit", digits, endless, "--fresh", "--wait", "--timeout", "200ms").Exits(1, "--timeout")
	watch = sh.start("coord", "watch", "digits", "--json")
	watch.Await("progress")
	watch.Send(syscall.SIGINT)
	watch.Exits(130, "goes on")
	harness.WantPhrases(t, sh.coord("status", "digits").Stdout(), "running")
	sh.coord("cancel", "digits")
	sh.start("coord", "watch", "digits").Exits(1, "cancelled")

	serve.Send(syscall.SIGTERM)
	token := strings.TrimPrefix(strings.Fields(paste)[0], "LOCKSTEP_TOKEN=")
	if strings.Contains(serve.Exits(0).Stderr(), token) {
		t.Error("the token was logged")
	}
}

func TestAJobWaitsForWorkersAndSaysWhy(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	address := freeAddress()
	first, second := c.worker("--listen", address), c.worker()
	watch := c.submitEndless("workers.min=2")
	before := watch.Trains(2)

	first.End()
	saved := watch.Await("checkpoint")
	harness.WantPhrases(t, watch.Await("waiting").Reason, "workers.min")
	second.End()
	watch.Await("waiting", because("0 workers"))

	c.worker("--listen", address)
	c.worker()
	if ring := watch.Trains(2); ring.Step != saved.Step || seats(before.Workers[0].ID)(ring) || seats(before.Workers[1].ID)(ring) {
		t.Errorf("after a checkpoint at step %d the ring is %+v", saved.Step, ring)
	}
	if members := c.members(); len(members) != 2 {
		t.Errorf("there are ghosts among %+v", members)
	}
	c.Finish()
}

func TestSIGTERMLeavesBetweenStepsAndTheLastToGoCheckpoints(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	first, second := c.worker(), c.worker()
	watch := c.submitEndless()
	watch.Trains(2)
	first.Send(syscall.SIGTERM)
	first.Exits(0)
	watch.Await("ring", because("leave"))
	reached := watch.Await("progress")
	second.Send(syscall.SIGTERM)
	second.Exits(0)
	if saved := c.Status().Checkpoint; saved.Step < reached.Step {
		t.Errorf("step %d was done, but only %d is saved", reached.Step, saved.Step)
	}
	c.worker()
	watch.Trains(1)
	c.Finish()
}

func TestAWorkerThatLacksTheOptimizerIsNotGivenTheJob(t *testing.T) {
	c := newCluster(t, 1)
	stock := c
	stock.shell = c.with(plainVariable + "=1")
	stock.serve(0)
	lacking := stock.worker()
	watch := c.submitEndless()
	harness.WantPhrases(t, watch.Await("waiting").Reason, `lacks the optimizer "scripted"`)
	c.worker()
	if ring := watch.Trains(1); ring.Workers[0].PID == lacking.Pid {
		t.Error("it was given the job")
	}
	harness.WantPhrases(t, stock.coord("status").Stdout(), `lacks the optimizer "scripted"`)
	c.Finish()
}

func TestARingTrainsOnWhileItsCoordinatorRestarts(t *testing.T) {
	c := newCluster(t, 1)
	serve := c.serve(0)
	workers := []*process{c.worker(), c.worker(), c.worker()}
	watch := c.submitEndless("workers.min=2", "checkpoint.every=20")
	ring := watch.Trains(3)
	watch.Await("checkpoint")

	serve.End()
	for _, w := range workers {
		w.Logs("no session", 1)
	}
	c.serve(0).Logs("worker joined", 3)
	reached := c.Status().Step
	watch.Await("checkpoint", func(e drive.Event) bool { return e.Step > reached })
	if now := c.Status(); now.Generation != ring.Generation {
		t.Errorf("ring %d was not adopted: %+v", ring.Generation, now)
	}
	workers[0].End()
	watch.Trains(2)
	c.Finish()
}

func TestPortsShrugOffGarbageAndStrangers(t *testing.T) {
	c := newCluster(t, 1)
	serve := c.serve(0)
	c.worker()
	c.worker()
	watch := c.submitEndless("workers.min=2")
	ring := watch.Trains(2)

	for _, address := range []string{c.addresses[0], ring.Workers[0].Address} {
		for _, garbage := range [][]byte{[]byte("GET / HTTP/1.1\r\n\r\n"), bytes.Repeat([]byte{0xff}, 1<<16), {22, 3, 1, 0xff, 0xff, 1, 0xff, 0xff, 0xff}} {
			conn, err := net.Dial("tcp", address)
			harness.Check(t, err)
			harness.Check(t, conn.SetDeadline(time.Now().Add(harness.Deadline)))
			_, _ = conn.Write(garbage)
			if _, err := io.ReadAll(conn); os.IsTimeout(err) {
				t.Errorf("%s kept a connection that sent %.20q", address, garbage)
			}
			_ = conn.Close()
		}
		silent, err := net.Dial("tcp", address)
		harness.Check(t, err)
		defer func() { _ = silent.Close() }()
	}

	stranger := c.with("LOCKSTEP_TOKEN=another-token-altogether")
	stranger.start("coord", "status").Exits(2, "wrong token")
	stranger.start("worker").Exits(2, "wrong token")
	c.with("LOCKSTEP_TOKEN=").start("coord", "status").Exits(2, "LOCKSTEP_TOKEN")
	c.with("LOCKSTEP_TOKEN=").start("worker").Exits(2, "LOCKSTEP_TOKEN")
	nowhere := freeAddress()
	c.start("worker", "--advertise", nowhere).Exits(2, nowhere, "--advertise")
	c.start("worker", "--advertise", ring.Workers[0].Address).Exits(2, "another worker")
	c.start("worker", "--listen", c.addresses[0]).Exits(2, c.addresses[0])
	c.start("coord", "serve", "--listen", c.addresses[0], "--dir", "second").Exits(2, c.addresses[0])
	c.start("coord", "serve", "--listen", "127.0.0.1:0", "--dir", "coord0").Exits(2, "coord0", "in use")

	if now := c.Status(); now.Generation != ring.Generation || len(c.members()) != 2 {
		t.Errorf("the ring was disturbed: %+v", now)
	}
	if slices.ContainsFunc([]string{c.token, "another-token"}, func(token string) bool { return strings.Contains(serve.Stderr(), token) }) {
		t.Error("a token was logged")
	}
	c.Finish()
}
