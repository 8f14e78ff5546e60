// Package machine makes the coordinator's decisions. It does no I/O and reads
// no clock: events go in and effects come out, so any race can be replayed.
package machine

import (
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// TickInterval is the time that one Tick stands for. Time counts only in ticks
// that were applied, so a leader that stalls does not blame its workers.
const TickInterval = 50 * time.Millisecond

// Config is fixed for a leader's term.
type Config struct {
	// DeadAfter is the silence after which a member is evicted.
	DeadAfter time.Duration
	// Probe is the arithmetic probe's right answer.
	Probe string
	// LocalWorkers, if not 0, makes this the coordinator of a single job whose
	// workers, so many of them, are started beside it and end with it.
	LocalWorkers int
}

// Event is something that happened.
type Event interface {
	apply(m *Machine) error
}

// Effects is the work that an event causes, to be done in the order of the fields.
type Effects struct {
	// Writes must reach etcd before anyone is told anything. A nil record is a deletion.
	Writes map[string]proto.Message
	Orders []Addressed
	// Evicted lists the members whose streams are to be closed.
	Evicted []Eviction
	// Begun lists the jobs whose feeds of events start afresh.
	Begun  []string
	Events []JobEvent
	// Deleted lists the jobs whose feeds end, with their files.
	Deleted []string
}

// Addressed is an order for one member.
type Addressed struct {
	To    string
	Order *pb.Order
}

// Eviction says why a member was removed.
type Eviction struct{ Member, Reason string }

// JobEvent is an event for those who watch a job.
type JobEvent struct {
	Job   string
	Event *pb.Event
}

// Machine is a leader's view of its cluster.
type Machine struct {
	config  Config
	now     time.Duration
	members map[string]*member
	sorted  []*member // by byID
	byName  map[string]*run
	jobs    []*run // oldest submission first
	bench   bench
	// absent counts the members that have yet to reconnect. None is evicted before redialUntil.
	absent      int
	redialUntil time.Duration

	// The last schedule's: the active jobs, most urgent first; the members that stay; and those that have a move to make.
	ranked []*run
	kinds  []*kind
	moving []*member

	// Work is in proportion to what has happened. unscheduled is set when the shares
	// may have to change, and touched lists the jobs whose rings may have to.
	unscheduled bool
	touched     []*run
	effects     Effects
}

// Apply handles one event. An error is a gRPC status that refuses it; the effects are due either way.
func (m *Machine) Apply(ev Event) (Effects, error) {
	err := ev.apply(m)
	m.settle()
	return m.takeEffects(), err
}

// Note is Apply, but leaves the moves of members and rings to the next Apply, which
// must come before the machine is read. So a crowd that comes or goes is dealt with once.
func (m *Machine) Note(ev Event) (Effects, error) {
	err := ev.apply(m)
	return m.takeEffects(), err
}

// CaughtUp means that there is nothing more to note.
type CaughtUp struct{}

func (CaughtUp) apply(*Machine) error { return nil }

func (m *Machine) takeEffects() (effects Effects) {
	effects, m.effects = m.effects, Effects{}
	return effects
}

func (m *Machine) settle() {
	for m.unscheduled || len(m.touched) > 0 {
		if m.unscheduled {
			m.unscheduled = false
			m.schedule()
		}
		for len(m.touched) > 0 && !m.unscheduled {
			j := m.touched[0]
			m.touched, j.touched = m.touched[1:], false
			if j.active() {
				m.advance(j)
			}
		}
		if !m.unscheduled {
			m.handOver()
		}
	}
}

// touch has a job, if there is one, looked at again.
func (m *Machine) touch(j *run) {
	if j != nil && !j.touched {
		j.touched, m.touched = true, append(m.touched, j)
	}
}

// Tick is the only clock.
type Tick struct{}

func (Tick) apply(m *Machine) error {
	m.now += TickInterval
	m.evictSilent()
	m.forgetSlowness()
	released := m.bench.age(m.now)
	m.unscheduled = m.unscheduled || released
	for _, j := range m.ranked {
		m.calm(j)
		if released || j.stage == gathering || j.owing {
			m.touch(j)
		}
	}
	return nil
}

// order queues an order, unless the member has yet to reconnect.
func (m *Machine) order(to *member, order *pb.Order) {
	if !to.absent {
		m.effects.Orders = append(m.effects.Orders, Addressed{to.Id, order})
	}
}

func (m *Machine) announce(j *run, event *pb.Event) {
	m.effects.Events = append(m.effects.Events, JobEvent{j.Name, event})
}

func (m *Machine) warn(j *run, message string) {
	m.announce(j, &pb.Event{Kind: &pb.Event_Warning{Warning: &pb.WarningEvent{Message: message}}})
}
