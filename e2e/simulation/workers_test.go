package simulation

import (
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/train"
	"github.com/lockstep/lockstep/worker"
)

// noCheckpoints leaves the workers' replicas as the only copies of the state.
const noCheckpoints = "checkpoint.every=1h"

func TestJoinerUsesAnotherSourceWhenItsOwnIsKilled(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		j := c.submit(noCheckpoints)
		c.awaitStep("w1", 10)
		killed := c.setTrap(func(p *process, m worker.Moment) bool { return m.Phase == worker.Heal && p.kill().Struck() })
		joiner := c.startWorker("w3")
		c.within(time.Second, "the source to be killed", killed)
		c.within(time.Second, "the joiner to train", func() bool { return joiner.step.Load() > 12 })
		c.require(j.finish().StepsRedone <= 1, "steps were lost: %v", j.result)
	})
}

func TestNextHighestStateWinsWhenTheOnlyHolderIsKilled(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		j := c.submit(noCheckpoints)
		c.awaitStep("w2", 10)
		behind := c.process("w2")
		behind.freeze()
		c.awaitStep("w1", 30)
		held := behind.step.Load()
		c.process("w1").kill()
		time.Sleep(time.Second)
		behind.thaw()
		result := j.finish()
		ring := j.ring()
		c.require(shardsOf(ring.Workers, behind) == 4 && ring.Step >= held && ring.Step <= held+1, "w2 held step %d, and the last ring is %v", held, ring)
		c.require(result.StepsRedone >= 15, "the lost steps were not counted: %v", result)
	})
}

func TestRingTrainsWhileJoinersFetchAndExtrasAreSpares(t *testing.T) {
	scenario(t, 1, 1, func(c *cluster) {
		j := c.submit(noCheckpoints)
		c.awaitStep("w1", 3)
		c.disk.down.begin() // holds up their downloads
		for i := 1; i < 6; i++ {
			c.startBareWorker(workerName(i))
		}
		c.awaitStep("w1", 10)
		c.require(c.disk.down.struck() && c.members()["w6.1"] == "preparing" && len(j.rings()) == 1, "members: %v", c.members())
		c.disk.down.lift()
		j.awaitRing(2*time.Second, 4)
		c.within(2*time.Second, "two spares", func() bool {
			count := map[string]int{}
			for _, state := range c.members() {
				count[state]++
			}
			return count["training"] == 4 && count["spare"] == 2
		})
		c.require(j.finish().StepsRedone == 0, "steps were lost: %v", j.result)
	})
}

func TestShardsMoveOffASlowWorker(t *testing.T) {
	scenario(t, 1, 3, func(c *cluster) {
		slow := c.process("w2")
		slow.slowness.Store(10)
		j := c.submit("shards=24", "batch=24", "steps=20")
		before := shardsOf(j.awaitRing(time.Second, 3).Workers, slow)
		j.finish()
		ring := j.ring()
		c.require(j.warnings("w2.1", "times slower") == 1, "no warning names the slow worker")
		c.require(len(j.rings()) == 2 && ring.Reason == "rebalance" && before == 8 && shardsOf(ring.Workers, slow) == 1, "rings: %v", j.rings())
	})
}

func TestStatusSaysWhenAJoinMadeTheJobSlower(t *testing.T) {
	scenario(t, 1, 1, func(c *cluster) {
		j := c.submit("steps=40")
		c.awaitStep("w1", 10)
		joiner := c.startWorker("w2")
		c.awaitStep("w2", 25)
		c.require(j.notes() == "", "a join that helped has the note %q", j.notes())
		// As if a third had to share the same few cores.
		for _, p := range []*process{c.process("w1"), joiner, c.startWorker("w3")} {
			p.slowness.Store(2)
		}
		c.within(3*time.Second, "the note", func() bool { return strings.Contains(j.notes(), "a join made the job slower") })
		c.require(strings.HasSuffix(j.notes(), "workers.max: 2"), "the note is %q", j.notes())
		j.finish()
	})
}

func TestFlappingWorkerIsReadmittedLaterEachTime(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		j := c.submit("steps=200", noCheckpoints)
		c.awaitStep("w2", 1)
		var waits []time.Duration
		for range 4 {
			c.process("w2").kill()
			killed, step := time.Now(), c.process("w1").step.Load()
			c.startWorker("w2")
			c.awaitStep("w2", 1)
			waits = append(waits, time.Since(killed).Truncate(time.Second))
			done, possible := c.process("w1").step.Load()-step, int64(time.Since(killed)/(4*c.shardTime))
			c.require(done >= possible-1, "meanwhile w1 did %d steps of %d", done, possible)
		}
		c.require(waits[0] == 0 && waits[1] > 0 && waits[2] == 2*waits[1] && waits[3] == 2*waits[2], "it waited %v", waits)
		j.finish()
	})
}

func TestWorkerWithOtherArithmeticIsRefused(t *testing.T) {
	scenario(t, 1, 0, func(c *cluster) {
		// It speaks for itself, as a worker of another build would.
		host := c.network.Host("other")
		key, err := trust.NewKey(token)
		c.must(err)
		l, err := host.Listen(workerPort)
		c.must(err)
		port, err := key.Serve(l, rpc.IdentityChannel)
		c.must(err)
		defer func() { _ = port.Close() }()
		go func() {
			for callers := port.Channel(rpc.IdentityChannel); ; {
				conn, err := callers.Accept()
				if err != nil {
					return
				}
				_, _ = io.WriteString(conn, "other")
				_ = conn.Close()
			}
		}()
		coordinators, err := rpc.NewCluster(c.coordinators, key, host.Dial)
		c.must(err)
		join := func(change func(*pb.Hello)) error {
			hello := &pb.Hello{
				Protocol: pb.Protocol, Numerics: tensor.Numerics, Probe: train.Probe(),
				Member: &pb.MemberRecord{Id: "other", Address: "other" + workerPort},
			}
			change(hello)
			return coordinators.Call(c.ctx, time.Second, func(leader *rpc.Leader) error {
				stream, err := leader.Session(c.ctx)
				c.must(err)
				c.must(stream.Send(&pb.Report{Kind: &pb.Report_Hello{Hello: hello}}))
				_, err = stream.Recv()
				return err
			})
		}

		for reason, change := range map[string]func(*pb.Hello){
			"speaks protocol":             func(h *pb.Hello) { h.Protocol++ },
			"has numerics version":        func(h *pb.Hello) { h.Numerics++ },
			"failed the arithmetic probe": func(h *pb.Hello) { h.Probe = "0123" },
		} {
			err := join(change)
			c.require(status.Code(err) == codes.FailedPrecondition && strings.Contains(err.Error(), reason), "want %q, got %v", reason, err)
			c.require(len(c.members()) == 0, "members: %v", c.members())
		}
		c.must(join(func(*pb.Hello) {}))
	})
}

// flipAt flips a bit of w2's replica after a step.
func (c *cluster) flipAt(step int64) (struck func() bool) {
	return c.flipWhen(func(p *process, m worker.Moment) bool { return p.name == "w2" && m.Step == step })
}

func TestFlippedBitIsReportedAndReplayed(t *testing.T) {
	scenario(t, 1, 3, func(c *cluster) {
		flipped := c.flipAt(25)
		j := c.submit()
		j.finish()
		c.require(flipped() && j.warnings("diverged at step 40", "rolling back to step 20") == 1, "the flip was not reported")
		c.require(j.ring().Reason == "rollback" && j.ring().Step == 20 && !c.judge.pastLimit, "rings: %v", j.rings())
	})
}

func TestBitFlippedWhileNoneLeadsIsReplayed(t *testing.T) {
	scenario(t, 2, 2, func(c *cluster) {
		flipped := c.flipAt(35)
		j := c.submit()
		c.awaitStep("w1", 30)
		c.process("c1").kill()
		c.awaitStep("w1", 41)
		c.require(flipped() && c.process("c1") == c.ledger.leader(), "the dead leader's lease did not outlast the votes")
		j.finish()
		c.require(j.warnings("rolling back to step 20") == 1 && !c.judge.pastLimit, "the flip was not reported")
	})
}

func TestRollbackOutlastsTheLeaderThatDecidedIt(t *testing.T) {
	scenario(t, 2, 2, func(c *cluster) {
		c.flipAt(25)
		j := c.submit()
		c.awaitStep("w1", 30)
		c.ledger.lying.begin() // so the leader tells nobody
		c.within(2*time.Second, "the rollback's record", func() bool { return c.judge.record(j.name).Rollbacks == 1 })
		c.ledger.lying.lift()
		c.process("c1").kill()
		j.finish()
		c.require(c.ledger.lying.struck() && j.ring().Step == 20 && !c.judge.pastLimit, "rings: %v", j.rings())
	})
}

func TestReplaysAreCapped(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		j := c.submit()
		for replays := range 4 {
			c.within(10*time.Second, "a flip", c.flipAt(25))
			c.within(10*time.Second, "its discovery", func() bool { return j.warnings("rolling back") > replays || j.ended.Load() })
		}
		c.require(j.ended.Load() && j.err != nil && strings.Contains(j.err.Error(), "after 3 replays"), "the job goes on, or ended otherwise")
		c.require(j.status().Checkpoint.Step == 20 && !c.judge.pastLimit, "status: %v", j.status())
	})
}

func TestJobSaysThatItWaitsForABenchedWorker(t *testing.T) {
	scenario(t, 1, 2, func(c *cluster) {
		j := c.submit("steps=30", "workers.min=2")
		for range 2 {
			c.awaitStep("w2", 1)
			c.process("w2").kill()
			c.startWorker("w2")
		}
		c.within(2*time.Second, "the note", func() bool { return strings.Contains(j.notes(), "1 more will come off the bench") })
		j.finish()
	})
}
