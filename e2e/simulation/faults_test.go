package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/worker"
)

// maxFlips stays below the cap on replays, past which a job is meant to fail.
const maxFlips = 2

// maxOthers bounds the jobs beside the first, and so the time that a seed takes.
const maxOthers = 3

// storm aims a seed's faults at a cluster. Only the script's goroutine draws random numbers.
type storm struct {
	*cluster
	random *rand.Rand
	// job is what the faults aim at, and sets describes it. The others share its workers.
	job    *watched
	sets   []string
	others []*watched
	// hosts is how many workers' hosts there are, with or without a process.
	hosts, flips int
	// lasting counts the faults that have yet to be lifted.
	lasting sync.WaitGroup
}

// fault strikes or lies in wait. What it returns says afterwards whether it touched anything; nil means no.
type fault struct {
	kind   string
	strike func(s *storm) (struck func() bool)
}

var faults = []fault{
	{"kill", func(s *storm) func() bool { return s.killAndRestart(s.worker()) }},
	{"kill between steps", killAt(worker.Compute)},
	{"kill in a reduce", killAt(worker.Reduce)},
	{"kill in a checkpoint", killAt(worker.Checkpoint)},
	{"kill while healing another", func(s *storm) func() bool {
		struck := killAt(worker.Heal)(s)
		s.join()
		return struck
	}},
	{"freeze", func(s *storm) func() bool { return s.freeze(s.worker()) }},
	{"join", (*storm).join},
	{"leave", (*storm).leave},
	{"bit flip", (*storm).flip},
	{"one-way partition", func(s *storm) func() bool { return s.cut(s.link()) }},
	{"two-way partition", (*storm).partition},
	{"reset", func(s *storm) func() bool { return s.network.Reset(s.link()).Struck }},
	{"corrupted byte", func(s *storm) func() bool { a, b := s.link(); return s.network.Flip(a, b, s.random.IntN(8000)).Struck }},
	{"leader killed", func(s *storm) func() bool { return s.killAndRestart(s.leader()) }},
	{"leader killed in a checkpoint", (*storm).killLeaderInCheckpoint},
	{"leader frozen", func(s *storm) func() bool { return s.freeze(s.leader()) }},
	{"leader stopped", (*storm).stopLeader},
	{"lease lapsed", func(s *storm) func() bool { return is(s.ledger.setLease(s.coordinator(), 0)) }},
	{"leader cut from the ledger", func(s *storm) func() bool { return s.interrupt(&s.leader().cutFromLedger) }},
	{"ledger down", func(s *storm) func() bool { return s.interrupt(&s.ledger.down) }},
	{"ledger stalled", func(s *storm) func() bool { return s.interrupt(&s.ledger.stalled) }},
	{"write landed but failed", func(s *storm) func() bool { return s.interrupt(&s.ledger.lying) }},
	{"store down", func(s *storm) func() bool { return s.interrupt(&s.disk.down) }},
	{"pause", (*storm).pause},
	{"another job", (*storm).addJob},
	{"priority changed", (*storm).changePriority},
}

func is(struck bool) func() bool { return func() bool { return struck } }

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// span is as likely to fall within a round trip, a step, a timeout or beyond it.
func (s *storm) span() time.Duration {
	return time.Duration(s.random.Int64N(int64(pick(s.random, 10*s.latency, 300*time.Millisecond, 2*time.Second, 6*time.Second))))
}

func (s *storm) worker() *process      { return s.process(workerName(s.random.IntN(s.hosts))) }
func (s *storm) coordinator() *process { return s.process(pick(s.random, s.coordinators...)) }

// leader returns any coordinator while none leads.
func (s *storm) leader() *process {
	fallback := s.coordinator()
	if p := s.ledger.leader(); p != nil {
		return p
	}
	return fallback
}

// link returns a worker's host and another, in either order.
func (s *storm) link() (from, to string) {
	from, to = s.worker().name, pick(s.random, s.worker(), s.worker(), s.leader()).name
	if from == to {
		to = s.coordinators[0]
	}
	if s.random.IntN(2) == 0 {
		return to, from
	}
	return from, to
}

// later lifts a fault after a while.
func (s *storm) later(lift func()) {
	span := s.span()
	s.lasting.Go(func() {
		sleep(s.ctx, span)
		lift()
	})
}

// revive starts a process on a host that has none.
func (s *storm) revive(name string) {
	s.trapsMu.Lock() // keeps two of these apart
	defer s.trapsMu.Unlock()
	switch {
	case s.ctx.Err() != nil, s.process(name).running():
	case slices.Contains(s.coordinators, name):
		s.startCoordinator(name)
	default:
		s.startWorker(name)
	}
}

func (s *storm) killAndRestart(p *process) func() bool {
	s.tracef("killing %s", p.id)
	defer s.later(func() { s.revive(p.name) })
	return p.kill().Struck
}

func killAt(phase worker.Phase) func(*storm) func() bool {
	return func(s *storm) func() bool {
		passes := 0
		if phase != worker.Heal {
			passes = s.random.IntN(4)
		}
		return s.setTrap(func(p *process, m worker.Moment) bool {
			if m.Phase != phase {
				return false
			}
			if passes--; passes >= 0 {
				return false
			}
			s.tracef("killing %s in phase %s of step %d", p.id, phase, m.Step)
			p.kill()
			return true
		})
	}
}

func (s *storm) killLeaderInCheckpoint() func() bool {
	return s.setTrap(func(_ *process, m worker.Moment) bool {
		leader := s.ledger.leader()
		if m.Phase != worker.Checkpoint || leader == nil || leader.dead() {
			return false
		}
		s.tracef("killing %s in the checkpoint of step %d", leader.id, m.Step)
		leader.kill()
		return true
	})
}

func (s *storm) stopLeader() func() bool {
	p := s.leader()
	s.tracef("stopping %s", p.id)
	defer p.terminate()
	defer s.later(func() { s.revive(p.name) })
	return is(p.running() && p == s.ledger.leader())
}

func (s *storm) freeze(p *process) func() bool {
	s.tracef("freezing %s", p.id)
	defer s.later(func() { s.tracef("thawing %s", p.id); p.thaw() })
	return p.freeze().Struck
}

func (s *storm) join() func() bool {
	start := pick(s.random, s.startWorker, s.startWorker, s.startWorker, s.startBareWorker)
	p := start(workerName(s.hosts))
	s.hosts++
	return func() bool { return p.ring.Load() != nil }
}

func (s *storm) leave() func() bool {
	p := s.worker()
	s.tracef("%s is to leave", p.id)
	defer p.terminate()
	return is(p.running() && p.ring.Load() != nil)
}

func (s *storm) flip() func() bool {
	if s.flips++; s.flips > maxFlips {
		return nil
	}
	return s.flipWhen(func(*process, worker.Moment) bool { return true })
}

// flipWhen flips a bit in one of several replicas, after a step.
func (c *cluster) flipWhen(due trap) (struck func() bool) {
	return c.setTrap(func(p *process, m worker.Moment) bool {
		if m.Phase != worker.Compute || m.Step == m.Ring.Step || len(m.Ring.Workers) < 2 || !due(p, m) || !c.judge.flip(m) {
			return false
		}
		c.tracef("flipping a bit of %s at step %d", p.id, m.Step)
		return true
	})
}

func (s *storm) cut(from, to string) func() bool {
	s.tracef("cutting %s to %s", from, to)
	defer s.later(func() { s.tracef("mending %s to %s", from, to); s.network.Heal(from, to) })
	return s.network.Cut(from, to).Struck
}

func (s *storm) partition() func() bool {
	a, b := s.link()
	there, back := s.cut(a, b), s.cut(b, a)
	return func() bool { return there() || back() }
}

// interrupt gives an outage some seconds more if nothing has run into it, since the store is often idle.
func (s *storm) interrupt(o *outage) func() bool {
	before, deadline := o.hits.Load(), time.Now().Add(8*time.Second)
	struck := func() bool { return o.hits.Load() > before }
	o.begin()
	s.later(func() {
		for !struck() && time.Now().Before(deadline) && sleep(s.ctx, pollEvery) {
		}
		s.tracef("lifting an outage")
		o.lift()
	})
	return struck
}

// pause may fail in either call, as when no coordinator leads. The storm's end resumes the job in any case.
func (s *storm) pause() func() bool {
	span, paused := s.span(), false
	s.lasting.Go(func() {
		_, err := s.client.Pause(s.ctx, s.job.name)
		paused = err == nil
		sleep(s.ctx, span)
		_, _ = s.client.Resume(s.ctx, s.job.name)
	})
	return func() bool { return paused }
}

// addJob submits another job, of any priority, as soon as the cluster will take it.
func (s *storm) addJob() func() bool {
	if len(s.others) == maxOthers {
		return nil
	}
	j := &watched{c: s.cluster, name: fmt.Sprint("other", len(s.others))}
	spec := s.seal("name="+j.name, fmt.Sprint("seed=", s.random.IntN(100)), fmt.Sprint("steps=", 3+s.random.IntN(8)), s.somePriority(),
		fmt.Sprint("workers.min=", min(pick(s.random, 1, 1, 2), s.workerCount)), fmt.Sprint("workers.max=", pick(s.random, 2, 4)),
		"checkpoint.every="+pick(s.random, "4", "1h"), "optimizer.name="+pick(s.random, "sgd", "adam", "adagrad"))
	s.others = append(s.others, j)
	s.running.Go(func() { // it may have to outlast the storm
		for s.ctx.Err() == nil {
			if _, err := s.client.Submit(s.ctx, client.Submission{Spec: spec, Cache: sharedCache}); err == nil {
				j.watch()
				return
			}
		}
	})
	return func() bool { return j.ring() != nil }
}

func (s *storm) somePriority() string { return fmt.Sprint("priority=", s.random.IntN(3)-1) }

// changePriority submits the job again, which fails while no coordinator leads.
func (s *storm) changePriority() func() bool {
	spec, changed := s.seal(append(slices.Clone(s.sets), s.somePriority())...), false
	s.lasting.Go(func() {
		_, err := s.client.Submit(s.ctx, client.Submission{Spec: spec, Cache: sharedCache})
		changed = err == nil && spec.Priority != 0
	})
	return func() bool { return changed }
}
