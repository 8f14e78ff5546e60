// Package machine makes the coordinator's decisions. It does no I/O and reads
// no clock: events go in and effects come out, so any race can be replayed.
package machine

import (
	"slices"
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
	jobs    []*run // oldest submission first
	bench   bench

	// unsettled is set when something has happened that may move a member or a ring.
	unsettled bool
	effects   Effects
}

// Apply handles one event. An error is a gRPC status that refuses it; the effects are due either way.
func (m *Machine) Apply(ev Event) (Effects, error) {
	err := ev.apply(m)
	for m.unsettled {
		m.unsettled = false
		m.schedule()
		for _, j := range m.jobs {
			if j.active() {
				m.advance(j)
			}
		}
		m.handOver()
	}
	effects := m.effects
	m.effects = Effects{}
	return effects, err
}

// Tick is the only clock.
type Tick struct{}

func (Tick) apply(m *Machine) error {
	m.now += TickInterval
	m.evictSilent()
	m.bench.forget(m.now)
	m.forgetSlowness()
	m.unsettled = true
	return nil
}

func (m *Machine) job(name string) *run {
	if i := slices.IndexFunc(m.jobs, func(j *run) bool { return j.Name == name }); i >= 0 {
		return m.jobs[i]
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
