package simulation

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// seal returns the test job, with changes written as for --set.
func (c *cluster) seal(sets ...string) *job.Spec {
	file, err := job.Load("testdata/job.yaml", sets)
	c.must(err)
	spec, err := file.Seal(c.ctx, sharedCache, "")
	c.must(err)
	return spec
}

// watched is a job as a user who watches it sees it.
type watched struct {
	c    *cluster
	name string

	mu     sync.Mutex
	events []*pb.Event

	ended  atomic.Bool
	result *pb.Result
	err    error
}

// submit starts the test job with some changes, and watches it.
func (c *cluster) submit(sets ...string) *watched {
	return c.submitAs(client.Submission{Spec: c.seal(sets...)})
}

func (c *cluster) submitAs(s client.Submission) *watched {
	s.Cache = sharedCache
	_, err := c.client.Submit(c.ctx, s)
	c.must(err)
	j := &watched{c: c, name: s.Spec.Name}
	j.watch()
	return j
}

func (j *watched) watch() {
	c := j.c
	c.running.Go(func() {
		defer j.ended.Store(true)
		for j.err = client.ErrUnreachable; errors.Is(j.err, client.ErrUnreachable); {
			j.result, j.err = c.client.Watch(c.ctx, j.name, func(e *pb.Event) {
				j.mu.Lock()
				defer j.mu.Unlock()
				j.events = append(j.events, e)
			})
		}
	})
}

// seen returns the job's events of one kind so far.
func seen[Kind any](j *watched, get func(*pb.Event) *Kind) (found []*Kind) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.events {
		if kind := get(e); kind != nil {
			found = append(found, kind)
		}
	}
	return found
}

func (j *watched) rings() []*pb.RingEvent { return seen(j, (*pb.Event).GetRing) }

// ring returns the newest, or nil.
func (j *watched) ring() *pb.RingEvent {
	if rings := j.rings(); len(rings) > 0 {
		return rings[len(rings)-1]
	}
	return nil
}

func (j *watched) checkpoints() []*pb.CheckpointEvent { return seen(j, (*pb.Event).GetCheckpoint) }

// warnings counts those that have all the given pieces.
func (j *watched) warnings(pieces ...string) (count int) {
	for _, w := range seen(j, (*pb.Event).GetWarning) {
		if !slices.ContainsFunc(pieces, func(piece string) bool { return !strings.Contains(w.Message, piece) }) {
			count++
		}
	}
	return count
}

func (j *watched) status() *pb.JobStatus {
	status, err := j.c.client.Status(j.c.ctx, j.name)
	j.c.must(err)
	return status.Jobs[0]
}

func (j *watched) notes() string { return strings.Join(j.status().Notes, "\n") }

// awaitRing returns the newest ring, once it has so many workers.
func (j *watched) awaitRing(limit time.Duration, workers int) *pb.RingEvent {
	j.c.within(limit, "a ring of the right size", func() bool { return len(j.ring().GetWorkers()) == workers })
	return j.ring()
}

// finish waits for the job to be done. The judge checks its result.
func (j *watched) finish() *pb.Result {
	j.c.within(patience, "the job to end", j.ended.Load)
	j.c.must(j.err)
	recorded := j.c.judge.record(j.name).Result
	j.c.require(j.result.Digest == recorded.GetDigest(), "the user was told %v, but the ledger holds %v", j.result, recorded)
	return j.result
}

// awaitStep returns once a worker has done so many steps.
func (c *cluster) awaitStep(name string, step int64) {
	c.within(patience, name+" to make progress", func() bool { return c.process(name).step.Load() >= step })
}

// members returns the state of each, by id.
func (c *cluster) members() map[string]string {
	status, err := c.client.Status(c.ctx, "")
	c.must(err)
	states := map[string]string{}
	for _, member := range status.Members {
		states[member.Id] = member.State
	}
	return states
}
