package simulation

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/internal/memnet"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// call speaks to the leader without the client's checks.
func (c *cluster) call(fn func(*rpc.Leader) error) error {
	key, err := trust.NewKey(token)
	c.must(err)
	coordinators, err := rpc.NewCluster(c.coordinators, key, c.network.Host("caller").Dial)
	c.must(err)
	return coordinators.Call(c.ctx, time.Second, fn)
}

func TestLimitsAreMetBeforeAnyDataIsSent(t *testing.T) {
	scenario(t, 1, 0, func(c *cluster) {
		long := c.seal()
		long.Model["padding"] = strings.Repeat("x", 256<<10)
		for phrase, spec := range map[string]*job.Spec{"the limit is 262144": long, "the limit is 5000": c.seal("checkpoint.keep=5001")} {
			_, err := c.client.Submit(c.ctx, client.Submission{Spec: spec, Cache: sharedCache})
			c.wantRefusal(err, phrase)
		}
		content := []byte("eleven long")
		for phrase, size := range map[string]uint64{"a cluster's limit is 64 GiB": rpc.MaxFile + 1, "longer than the 10 bytes": 10} {
			file := rpc.ContentFile(fmt.Sprintf("%x", sha256.Sum256(content)))
			file.Size = size
			c.wantRefusal(c.call(func(leader *rpc.Leader) error { return leader.Put(c.ctx, file, bytes.NewReader(content)) }), phrase)
		}
		c.wantFolders()
	})
}

func TestSubmittedJobCannotNameAFileOfTheCluster(t *testing.T) {
	scenario(t, 1, 1, func(c *cluster) {
		// The simulated hosts share this disk, so each could read the file if it tried.
		const secret = "what the hosts keep to themselves"
		own := filepath.Join(c.TempDir(), "own.safetensors")
		c.must(os.WriteFile(own, []byte(secret), 0o600))
		c.must(c.store.Put(c.ctx, "own", strings.NewReader(secret)))

		for _, change := range []func(*job.Spec){
			func(s *job.Spec) { s.Data = own }, func(s *job.Spec) { s.Data = "../own" },
			func(s *job.Spec) { s.Init = own }, func(s *job.Spec) { s.From = "../own" },
		} {
			spec := c.seal()
			change(spec)
			c.wantRefusal(c.call(func(leader *rpc.Leader) error {
				_, err := leader.Submit(c.ctx, &pb.SubmitRequest{Spec: string(spec.Marshal()), Ticket: "aaaaaaaa"})
				return err
			}), "is not a content id")
		}

		// A model's options are opaque to the coordinator, so it is the worker that refuses a path among them.
		spec := c.seal()
		spec.Model["init"] = own
		j := c.submitAs(client.Submission{Spec: spec})
		c.within(5*time.Second, "the job to fail", j.ended.Load)
		c.wantRefusal(j.err, `unknown key "init"`)

		for _, file := range []*pb.File{rpc.ContentFile("../own"), rpc.CheckpointFile(j.name, &pb.Replica{Digest: "x/../../own"}, false)} {
			c.wantRefusal(c.call(func(leader *rpc.Leader) error {
				_, err := leader.GetAll(c.ctx, file)
				return err
			}), "InvalidArgument")
		}
	})
}

func TestSlowOrVanishedWatcherHoldsNothingUp(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		j := c.submit("steps=60", "checkpoint.every=2")
		// This one waits, for a reason so long that a few dozen events fill a connection.
		spec := c.seal("name=wordy")
		spec.Optimizer["name"] = strings.Repeat("x", 100<<10)
		wordy := c.submitAs(client.Submission{Spec: spec})
		var events atomic.Int64
		watch := func(name string, reads bool) *memnet.Host {
			host := c.network.Host(name)
			watcher, err := client.New(client.Config{Addresses: c.coordinators, Token: token, Dial: host.Dial})
			c.must(err)
			before := events.Load()
			c.running.Go(func() {
				_, _ = watcher.Watch(c.ctx, wordy.name, func(*pb.Event) {
					if events.Add(1); !reads {
						<-c.ctx.Done()
					}
				})
			})
			c.within(time.Second, name+" to see an event", func() bool { return events.Load() > before })
			return host
		}
		began := time.Now()
		watch("stuck", false)
		frozen := watch("frozen", true)
		defer frozen.Kill()
		dead := watch("dead", true)
		faults := []*memnet.Fault{frozen.Freeze(), dead.Kill()}
		const rounds = rpc.Window/(100<<10) + 5
		for range rounds {
			_, err := c.client.Pause(c.ctx, wordy.name)
			c.must(err)
			_, err = c.client.Resume(c.ctx, wordy.name)
			c.must(err)
		}
		c.within(time.Second, "a sound watcher to see it all", func() bool { return len(seen(wordy, (*pb.Event).GetWaiting)) > 2*rounds })
		j.finishInOneRing()
		took, undisturbed := time.Since(began), 60*2*c.shardTime
		c.require(faults[0].Struck() && faults[1].Struck() && len(j.checkpoints()) == 30 && took < undisturbed+time.Second, "%d checkpoints took %s", len(j.checkpoints()), took)
	})
}
