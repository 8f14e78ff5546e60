package machine

import (
	"maps"
	"time"
)

const (
	// An endpoint's second fault benches it for firstBench, and each further one for twice as long.
	firstBench   = 4 * time.Second
	longestBench = 2 * time.Minute
	// probation is how long it must then behave for its faults to be forgotten.
	probation = 30 * time.Second
)

// bench keeps endpoints that fail again and again out of rings for a while.
// It goes by address, which outlasts a member's id.
type bench map[string]*offender

type offender struct {
	faults int
	until  time.Duration
}

func (m *Machine) benched(w *member) bool {
	o := m.bench[w.Address]
	return o != nil && m.now < o.until
}

// note counts a fault without benching anyone.
func (b bench) note(address string, now time.Duration) *offender {
	if b[address] == nil {
		b[address] = &offender{}
	}
	o := b[address]
	o.faults++
	o.until = max(o.until, now)
	return o
}

// sentence benches a repeat offender, and returns for how long.
func (o *offender) sentence(now time.Duration) time.Duration {
	if o.faults < 2 {
		return 0
	}
	span := min(firstBench<<min(o.faults-2, 8), longestBench)
	o.until = now + span
	return span
}

// flapped notes that a member dropped out of a ring.
func (b bench) flapped(address string, now time.Duration) {
	b.note(address, now).sentence(now)
}

// linkFailed notes a fault of both ends, and benches the one with the worse record.
func (b bench) linkFailed(from, to string, now time.Duration) (benched string, span time.Duration) {
	benched, cleared := to, from
	if b.note(from, now).faults > b.note(to, now).faults {
		benched, cleared = from, to
	}
	if span = b[benched].sentence(now); span > 0 {
		delete(b, cleared)
	}
	return benched, span
}

// age forgets old faults, and reports whether a sentence has ended in the last tick.
func (b bench) age(now time.Duration) (released bool) {
	maps.DeleteFunc(b, func(_ string, o *offender) bool {
		released = released || o.faults > 1 && o.until <= now && now < o.until+TickInterval
		return now >= o.until+probation
	})
	return released
}
