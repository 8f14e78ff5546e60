//go:build services

package services

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

const outage = time.Minute

func TestAJobOutlastsAMinuteWithoutItsStore(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct{ stop, restore func(*minio) }{
		"killed": {func(m *minio) { m.End() }, (*minio).start},
		"frozen": {func(m *minio) { m.Send(syscall.SIGSTOP) }, func(m *minio) { m.Send(syscall.SIGCONT) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, c := newMinIO(t, nil), newCluster(t, 2)
			store := "LOCKSTEP_STORE=" + m.store("team")
			shared := list(store, "LOCKSTEP_ETCD="+newEtcd(t).site)
			leader := c.serve(0, shared...)
			leader.Logs("\tleading", 1)
			standby := c.serve(1, shared...)
			standby.Logs("serving", 1)
			workers := []*harness.Process{c.worker(), c.worker(), c.worker()}
			watch := c.SubmitEndless()
			watch.Trains(3)
			watch.Await("checkpoint")

			fault.stop(m)
			stopped := time.Now()
			// lasts goes on to a moment of the outage, seeing every few seconds that the store is down and the ring is not.
			lasts := func(until time.Duration) {
				for time.Since(stopped) < until {
					ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
					if _, err := m.client().ListBuckets(ctx, &s3.ListBucketsInput{}); err == nil {
						t.Fatal("the store answers")
					}
					<-ctx.Done()
					cancel()
					now := time.Now()
					watch.Await("progress", func(e drive.Event) bool { return e.Time.After(now) })
				}
			}
			lasts(time.Second)
			before := c.Status()

			// A failover and a death need no store.
			leader.End()
			standby.Logs("worker joined", 3)
			workers[0].End()
			watch.Trains(2)
			healed := time.Since(stopped)
			if healed > 25*time.Second {
				t.Errorf("the ring healed only %v into the outage, as if it had waited for the store to time out", healed)
			}
			lasts(outage)
			watch.Await("progress")
			after := c.Status()
			if after.Checkpoint.Step != before.Checkpoint.Step || after.Step <= before.Step {
				t.Fatalf("the outage began with %+v, and ends with %+v", before, after)
			}
			harness.Eventually(t, "a warning", func() bool { return strings.Contains(watch.Stdout(), "cannot store a checkpoint") })
			t.Logf("down for %.0f s: from step %d to %d, with a new leader and ring after %.1f s, and the checkpoint still at step %d",
				time.Since(stopped).Seconds(), before.Step, after.Step, healed.Seconds(), after.Checkpoint.Step)

			fault.restore(m)
			watch.Await("checkpoint", beyond(after.Step))
			// No step was lost: no ring began behind a step that had been reported.
			var reached int64
			for _, e := range watch.Events("") {
				if e.Event == "progress" {
					reached = max(reached, e.Step)
				} else if e.Event == "ring" && e.Generation > before.Generation && e.Step < reached {
					t.Errorf("ring %d began at step %d, after step %d", e.Generation, e.Step, reached)
				}
			}

			// Only the bucket is left. The new coordinator embeds an empty etcd.
			for _, p := range append(workers, standby, watch) {
				p.End()
			}
			keys := m.keys()
			c.serve(0, store)
			c.worker()
			resumed := c.SubmitEndless().Trains(1)
			saved := func(key string) bool {
				return strings.HasPrefix(key, fmt.Sprintf("team/digits/step-%012d-", resumed.Step))
			}
			if resumed.Step <= after.Step || !slices.ContainsFunc(keys, saved) {
				t.Fatalf("the job resumed at step %d, after reaching %d, from %v", resumed.Step, after.Step, keys)
			}
			t.Logf("resumed from the bucket at step %d", resumed.Step)
			c.Finish()
		})
	}
}
