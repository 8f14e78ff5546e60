package local

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/worker"
)

const (
	// holdLimit is how long a ring is held for a scripted join or leave to reach the coordinator.
	holdLimit = 30 * time.Second
	holdPoll  = 5 * time.Millisecond
	// memberPoll is how often a frozen worker's membership is looked up.
	memberPoll = 100 * time.Millisecond
)

// striker is the supervisor's memory of the faults that it strikes.
type striker struct {
	// struck marks the Faults that have.
	struck []bool
	tally  pb.ChaosEvent

	// downSince is when a kill or freeze stopped the ring of generation downIn; zero once the job has stepped again.
	downSince time.Time
	downIn    int64

	chaosBegun, chaosDue bool
	// deck deals the kinds of random fault, so that every few hold both.
	deck []string
}

// trapsFor returns the traps of the faults that may yet strike the worker in a slot.
func (s *supervisor) trapsFor(slot int) (traps []trap) {
	for i, f := range s.Faults {
		step := f.Step
		if step == s.Spec.Steps && (f.Phase == worker.Compute || f.Phase == worker.Reduce) {
			step-- // no step follows the last, so it is the last that is meant
		}
		if !s.struck[i] && (f.Kind == Join || f.Worker == slot) {
			traps = append(traps, trap{Fault: i, Phase: f.Phase, Step: step})
		}
	}
	return traps
}

// sprung strikes a worker that waits in a trap.
func (s *supervisor) sprung(p *process, t trap) {
	if s.struck[t.Fault] {
		p.release(false)
		return
	}
	s.struck[t.Fault] = true
	switch kind := s.Faults[t.Fault].Kind; kind {
	case Kill, Freeze:
		p.trapped = true
		s.stop(p, kind, t.Step)
	case Flip:
		s.record(p, kind, t.Step)
		p.release(true)
	case Leave:
		s.record(p, kind, t.Step)
		p.signal(syscall.SIGTERM)
		go s.hold(p, p.id, "leaving")
	case Join:
		if joiner := s.addWorker(); joiner != nil {
			s.record(joiner, kind, t.Step)
			go s.hold(p, joiner.id, "spare", "training")
		}
	}
}

// member asks the coordinator about a worker. It is nil if that is no member.
func (s *supervisor) member(id string) (*pb.MemberStatus, error) {
	cluster, err := s.cluster.client.Status(s.ctx, "")
	for _, m := range cluster.GetMembers() {
		if m.Id == id {
			return m, nil
		}
	}
	return nil, err
}

// hold keeps p, and so its ring, waiting until a member is in one of the
// states. A short job could otherwise end before the fault took effect.
func (s *supervisor) hold(p *process, id string, states ...string) {
	for deadline := time.Now().Add(holdLimit); s.ctx.Err() == nil && time.Now().Before(deadline); rpc.Sleep(s.ctx, holdPoll) {
		if m, _ := s.member(id); slices.Contains(states, m.GetState()) {
			break
		}
	}
	p.release(false)
}

func (s *supervisor) record(p *process, kind string, step int64) {
	s.tally.Faults++
	s.announce(&pb.Event{Kind: &pb.Event_Fault{Fault: &pb.FaultEvent{Kind: kind, Worker: p.id, Step: step, Pid: int32(p.cmd.Process.Pid)}}})
}

// stop kills or freezes a worker.
func (s *supervisor) stop(p *process, kind string, step int64) {
	if s.downSince.IsZero() {
		s.downSince = time.Now()
	}
	s.downIn = s.ring.GetGeneration()
	s.record(p, kind, step)
	if kind == Kill {
		s.tally.Kills++
		p.struck = true
		p.signal(os.Kill)
		return
	}
	s.tally.Freezes++
	p.frozen = true
	p.signal(syscall.SIGSTOP)
	s.thawOnceEvicted(p)
}

// thawOnceEvicted thaws a worker once the job has given up on it, and frees it from
// its trap, if it is in one. It counts as frozen until it is a member again.
func (s *supervisor) thawOnceEvicted(p *process) {
	s.onceMember(p, false, func() {
		p.signal(syscall.SIGCONT)
		if p.trapped {
			p.trapped = false
			p.release(false)
		}
		s.onceMember(p, true, func() { p.frozen = false })
	})
}

// onceMember runs task once a worker is, or is not, a member, unless it dies first.
func (s *supervisor) onceMember(p *process, member bool, task func()) {
	s.after(memberPoll, func() {
		m, err := s.member(p.id)
		switch {
		case !s.processes[p]:
		case err == nil && member == (m != nil):
			task()
		default:
			s.onceMember(p, member, task)
		}
	})
}

// recovered notes a finished step. The next random fault waits for one, so the job always gets on.
func (s *supervisor) recovered(generation int64, at time.Time) {
	if !s.downSince.IsZero() && generation > s.downIn {
		s.tally.SecondsLost += at.Sub(s.downSince).Seconds()
		s.downSince = time.Time{}
	}
	if s.Chaos > 0 && !s.chaosBegun {
		s.chaosBegun = true
		s.armChaos()
	}
	s.unleashChaos()
}

func (s *supervisor) armChaos() {
	s.after(s.Chaos/2+rand.N(s.Chaos), func() {
		s.chaosDue = true
		s.unleashChaos()
	})
}

// unleashChaos strikes a random member of the ring, if a fault is due and the job is training.
func (s *supervisor) unleashChaos() {
	if !s.chaosDue || !s.downSince.IsZero() || s.interrupted != nil || s.step >= s.Spec.Steps {
		return
	}
	var victims []*process
	for p := range s.processes {
		if !p.struck && !p.frozen && slices.ContainsFunc(s.ring.Workers, func(seat *pb.Seat) bool { return seat.Id == p.id }) {
			victims = append(victims, p)
		}
	}
	if len(victims) == 0 {
		return
	}
	if len(s.deck) == 0 {
		s.deck = []string{Kill, Kill, Kill, Freeze}
		rand.Shuffle(len(s.deck), func(i, j int) { s.deck[i], s.deck[j] = s.deck[j], s.deck[i] })
	}
	kind := s.deck[0]
	// Striking the only holder of the state while another could start without it would keep the job at its last checkpoint.
	alone := min(len(s.processes), s.Spec.Workers.Max, s.Spec.Shards) <= 1
	switch {
	case !alone && (len(victims) == 1 || s.step == s.ring.Step):
		return // another worker is on its way into the ring
	case alone, s.NoRespawn && len(s.processes) <= s.Spec.Workers.Min:
		kind = Freeze
	}
	s.deck, s.chaosDue = s.deck[1:], false
	s.stop(victims[rand.N(len(victims))], kind, s.step)
	s.armChaos()
}

// unstruck returns an error that names the scripted faults that never struck.
func (s *supervisor) unstruck() (err error) {
	for i, f := range s.Faults {
		if !s.struck[i] {
			err = errors.Join(err, fmt.Errorf("--fault %s never struck: that worker was never in that phase at or after that step", f))
		}
	}
	return err
}

func (s *supervisor) sumUpFaults() {
	if s.Chaos > 0 || len(s.Faults) > 0 {
		s.announce(&pb.Event{Kind: &pb.Event_Chaos{Chaos: &s.tally}})
	}
}
