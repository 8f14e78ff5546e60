package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/drive"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/internal/trust"
	"github.com/lockstep/lockstep/job"
	_ "github.com/lockstep/lockstep/model/sequential"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/train"
)

// cluster is a `coord serve` with its embedded etcd, and a client of it.
type cluster struct {
	*bench
	*client.Client
	address, token, dir string
	cache               *data.Cache
	coordinator         *drive.Process
	processes           []*drive.Process
}

func (b *bench) newCluster() *cluster {
	l, err := rpc.Listen("127.0.0.1:0")
	check(err)
	check(l.Close())
	c := &cluster{bench: b, address: l.Addr().String(), token: trust.NewToken()}
	c.dir, err = os.MkdirTemp(b.scratch, "cluster")
	check(err)
	c.cache, err = data.OpenCache(filepath.Join(c.dir, "cache"))
	check(err)
	c.Client, err = client.New(client.Config{Addresses: []string{c.address}, Token: c.token})
	check(err)
	c.serve()
	return c
}

func (c *cluster) coord(args ...string) *drive.Process {
	cmd := exec.CommandContext(c.ctx, c.path("coord"), args...)
	cmd.Env = append(os.Environ(), "LOCKSTEP_TOKEN="+c.token, "LOCKSTEP_CACHE="+filepath.Join(c.dir, "cache"))
	p, err := drive.Start(cmd)
	check(err)
	c.processes = append(c.processes, p)
	return p
}

func (c *cluster) serve() { c.coordinator = c.coord("serve", "--listen", c.address, "--dir", c.dir) }

func (c *cluster) end() {
	for _, p := range c.processes {
		p.End()
	}
}

// seal returns a job that lasts until it is cancelled.
func (c *cluster) seal(path string, sets ...string) *job.Spec {
	file, err := job.Load(path, append(sets, "epochs=null", "steps=1000000000"))
	check(err)
	spec, err := file.Seal(c.ctx, c.cache, "")
	check(err)
	return spec
}

func (c *cluster) submit(spec *job.Spec) {
	_, err := c.Submit(c.ctx, client.Submission{Spec: spec, Cache: c.cache})
	check(err)
}

func (c *cluster) status() *pb.ClusterStatus {
	status, err := c.Status(c.ctx, "")
	check(err)
	return status
}

// until returns how long something took to happen.
func (c *cluster) until(what string, poll time.Duration, happened func() bool) time.Duration {
	began := time.Now()
	for ; !happened(); time.Sleep(poll) {
		if check(c.ctx.Err()); time.Since(began) > time.Minute {
			check(fmt.Errorf("waited a minute in vain for %s", what))
		}
	}
	return time.Since(began)
}

// trainsOn accepts a job whose ring has so many workers, all of which have finished a step.
func trainsOn(workers int) func(*pb.JobStatus) bool {
	return func(j *pb.JobStatus) bool { return len(j.Times) == workers }
}

// preempt has an urgent job take all four workers of one that is training, and must first checkpoint.
func (b *bench) preempt() {
	for _, name := range []string{"mlp", "wide"} {
		b.preemptJob(name)
	}
}

func (b *bench) preemptJob(name string) {
	const workers = 4
	c := b.newCluster()
	defer c.end()
	for range workers {
		c.coord("worker", "--join", c.address, "--threads", "1")
	}
	path := filepath.Join("bench", "jobs", name+".yaml")
	c.submit(c.seal(path))
	urgent := c.seal(path, "name=urgent", "priority=1")
	var taken, stepped figures
	for range b.rounds {
		c.until("the first job to train", 100*time.Millisecond, func() bool { return trainsOn(workers)(c.status().Jobs[0]) })
		time.Sleep(rand.N(300 * time.Millisecond))
		began := time.Now()
		c.submit(urgent)
		var formed time.Time
		watching, stop := context.WithCancel(c.ctx)
		_, _ = c.Watch(watching, urgent.Name, func(e *pb.Event) {
			if len(e.GetRing().GetWorkers()) == workers {
				formed = e.Time.AsTime()
			} else if e.GetProgress().GetRingSize() == workers && watching.Err() == nil {
				taken.add(formed.Sub(began).Seconds() * 1e3)
				stepped.add(e.Time.AsTime().Sub(began).Seconds() * 1e3)
				stop()
			}
		})
		stop()
		_, err := c.Cancel(c.ctx, urgent.Name)
		check(errors.Join(err, c.Delete(c.ctx, urgent.Name)))
	}
	taken.print(name+", from submission to a ring of all four", "ms")
	stepped.print("  and to its first finished step", "ms")
}

// crowd has simulated workers join a real coordinator all at once, and then train, die, and outlast that coordinator.
func crowd(workers, jobs int) func(*bench) {
	return func(b *bench) {
		c := b.newCluster()
		defer c.end()
		each := workers / jobs
		spec := c.seal(filepath.Join("examples", "digits.yaml"), fmt.Sprint("shards=", each))
		for i := range jobs {
			spec.Name = fmt.Sprint("job", i)
			c.submit(spec)
		}

		ctx, stop := context.WithCancel(b.ctx)
		// A larger crowd has longer steps, or its reports would take all of the machine that it shares with the coordinator.
		all := &extras{ctx: ctx, probe: train.Probe(), stepTime: time.Duration(workers) * 200 * time.Microsecond}
		defer all.running.Wait()
		defer stop()
		var err error
		all.key, err = trust.NewKey(c.token)
		check(err)
		all.cluster, err = rpc.NewCluster([]string{c.address}, all.key, dialAsRemote)
		check(err)
		byID, start := map[string]*extra{}, make(chan struct{})
		func() {
			defer close(start)
			for i := range workers {
				id := fmt.Sprint("w", i)
				byID[id] = all.add(id, start)
			}
		}()
		allTrain := func() bool {
			return !slices.ContainsFunc(c.status().Jobs, func(j *pb.JobStatus) bool { return !trainsOn(each)(j) })
		}
		figures{c.until("every ring", all.stepTime, allTrain).Seconds()}.print(fmt.Sprintf("%d workers joining, until %d jobs train", workers, jobs), "s")

		const steady = 10 * time.Second
		before := processorTime(c.coordinator.Pid)
		time.Sleep(steady)
		figures{(processorTime(c.coordinator.Pid) - before).Seconds() / steady.Seconds()}.print("the coordinator while they train", "cores")

		c.timeDeaths(byID).print("a death, until the survivors have their ring", "ms")
		figures{mebibytes(c.coordinator.Pid, "VmHWM")}.print("the coordinator's peak memory", "MiB")
		figures{float64(all.dropped.Load())}.print("live workers evicted or cut off", "")
		c.timeFailover(all)
		figures{float64(all.refused.Load())}.print("hellos refused, in all", "")
	}
}

// timeDeaths kills a worker in each of some jobs, one at a time.
func (c *cluster) timeDeaths(byID map[string]*extra) (took figures) {
	for _, j := range c.status().Jobs[:c.rounds] {
		time.Sleep(rand.N(200 * time.Millisecond))
		status, err := c.Status(c.ctx, j.Name)
		check(err)
		seats := status.Jobs[0].Workers
		began, last := time.Now().UnixNano(), int64(0)
		byID[seats[0].Id].die()
		for _, seat := range seats[1:] {
			c.until("a new ring", time.Millisecond, func() bool { return byID[seat.Id].formed.Load() > began })
			last = max(last, byID[seat.Id].formed.Load())
		}
		took.add(float64(last-began) / 1e6)
	}
	return took
}

// timeFailover kills the coordinator, and starts another on its etcd.
func (c *cluster) timeFailover(all *extras) {
	time.Sleep(time.Second)
	before, alive := c.status().Jobs, all.connected.Load()
	c.coordinator.End()
	c.until("the workers to notice", 10*time.Millisecond, func() bool { return all.connected.Load() == 0 })
	dropped := all.dropped.Load()
	c.serve()
	figures{c.until("the workers to return", 10*time.Millisecond, func() bool { return all.connected.Load() == alive }).Seconds()}.print("a new coordinator, until all are back", "s")
	time.Sleep(3 * time.Second)
	disturbed := 0.0
	for i, j := range c.status().Jobs {
		if j.Generation != before[i].Generation {
			disturbed++
		}
	}
	figures{disturbed}.print("  rings disturbed", "")
	figures{float64(all.dropped.Load()-dropped) + float64(strings.Count(c.coordinator.Stderr(), "it was silent"))}.print("  live workers evicted or cut off", "")
	figures{mebibytes(c.coordinator.Pid, "VmHWM")}.print("  its peak memory", "MiB")
}

// processorTime returns what a process has used so far.
func processorTime(pid int) time.Duration {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	check(err)
	var user, system time.Duration // in hundredths of a second
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system)
	check(err)
	return (user + system) * 10 * time.Millisecond
}
