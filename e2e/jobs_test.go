package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

func TestFiveJobsShareSixWorkersThroughFaultsAndAFailover(t *testing.T) {
	if !*slow {
		t.Skip("needs -slow")
	}
	c := newCluster(t, 2)
	etcd, peer := freeAddress(), freeAddress()
	c.start("etcd", "etcd", etcd, peer, "etcd=http://"+peer).Logs("ready", 1)
	leader := c.serve(0, "--etcd", "http://"+etcd, "--store", "store")
	leader.Logs("leading", 1)
	standby := c.serve(1, "--etcd", "http://"+etcd, "--store", "store")
	workers := map[int]*process{}
	hire := func() {
		w := c.worker()
		workers[w.Pid] = w
	}
	for range 6 {
		hire()
	}

	optimizers := []string{"sgd", "momentum", "adam", "rmsprop", "adagrad"}
	settings := func(optimizer string) []string {
		return sets("name="+optimizer, "optimizer={name: "+optimizer+", lr: 0.001}", "checkpoint.every=1s", "epochs=null")
	}
	for _, optimizer := range optimizers {
		c.coord("submit", digits, settings(optimizer), sets("steps=1000000000"))
	}
	// allTrain waits until every job has taken a further step, and the six workers are in their rings.
	allTrain := func() (seated []drive.Seat) {
		var before, now struct{ Jobs []harness.Status }
		c.coord("status", "--json").Decode(&before)
		harness.Eventually(t, "every job to train", func() bool {
			now.Jobs, seated = nil, nil
			c.coord("status", "--json").Decode(&now)
			for i, j := range now.Jobs {
				if j.State != "running" || j.Step <= before.Jobs[i].Step {
					return false
				}
				seated = append(seated, j.Workers...)
			}
			return len(seated) == 6 && !slices.ContainsFunc(seated, func(s drive.Seat) bool { return workers[s.PID] == nil })
		})
		return seated
	}

	faults := []string{"kill", "kill", "kill", "kill", "freeze", "failover"}
	rand.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
	for _, fault := range faults {
		victim := allTrain()[rand.N(6)]
		time.Sleep(rand.N(300 * time.Millisecond))
		t.Log(fault, victim.ID)
		if fault == "failover" { // and a death that no leader sees
			leader.End()
			leader = standby
		}
		w, gone := workers[victim.PID], fmt.Sprintf(`worker gone	{"worker": %q`, victim.ID)
		evictions, joins := strings.Count(leader.Stderr(), gone), strings.Count(w.Stderr(), "\tjoined")
		if fault == "freeze" {
			w.Send(syscall.SIGSTOP)
			leader.Logs(gone, evictions+1)
			w.Send(syscall.SIGCONT)
			w.Logs("\tjoined", joins+1)
		} else {
			w.End()
			delete(workers, victim.PID)
			leader.Logs(gone, evictions+1)
			hire()
		}
	}
	allTrain()

	ends := map[string]int64{}
	for _, optimizer := range optimizers {
		var paused harness.Status
		c.coord("pause", optimizer, "--json").Decode(&paused)
		ends[optimizer] = paused.Checkpoint.Step + 10
	}
	for _, optimizer := range optimizers {
		done := c.coord("submit", digits, settings(optimizer), sets(fmt.Sprint("steps=", ends[optimizer])), "--wait", "--json").Await("done")
		if done.StepsRun-done.Redone != 10 {
			t.Errorf("%s did not go on from its pause: %+v", optimizer, done)
		}
		c.wantUndisturbed(done, digits, settings(optimizer))
		t.Logf("%s has digest %s at step %d, as on one worker", optimizer, done.Digest, done.Step)
	}
}

func TestPriorityTakesAWorkerAndDeleteEmptiesTheStore(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0, "--store", "store")
	c.worker()
	low := c.submitEndless()
	low.Trains(1)
	c.coord("submit", digits, sets("name=urgent", "priority=1", "steps=20"), "--wait")
	queued := low.Await("waiting", because("higher priority"))
	if resumed := low.Await("ring"); resumed.Step != queued.Step || resumed.Step == 0 {
		t.Errorf("the job gave way at step %d, and went on from %d", queued.Step, resumed.Step)
	}

	c.start("coord", "delete", "digits").Exits(2, "coord cancel digits")
	harness.WantPhrases(t, c.coord("delete", "urgent").Stdout(), "urgent is deleted")
	c.start("coord", "status", "urgent").Exits(2, "unknown job")
	c.Finish() // so its data is still there
	harness.WantPhrases(t, c.coord("delete", "digits", "--json").Stdout(), `"deleted"`)
	harness.Eventually(t, "an empty store", func() bool {
		entries, err := os.ReadDir(c.path("store"))
		harness.Check(t, err)
		return !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !strings.HasPrefix(e.Name(), ".") })
	})
}
