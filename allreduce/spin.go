package allreduce

import "time"

const (
	// spinLimit is how long to poll before sleeping. It covers the usual skew between
	// workers in a short step, where being woken would cost as much as the sum.
	spinLimit = 300 * time.Microsecond
	// maxSpinRest is the most waits that go without spinning after spins that were in vain.
	maxSpinRest = 64
)

// spinner polls at the start of a wait. It backs off while that fails, as
// when other programs leave the neighbour no core but this one.
type spinner struct {
	on     bool
	rest   int // waits to sit out after the latest spin
	rested int // waits sat out so far
}

// spin reports whether done came true in time. It flushes out meanwhile.
func (s *spinner) spin(out *sender, done func() bool) bool {
	if !s.on {
		return false
	}
	if s.rested < s.rest {
		s.rested++
		return false
	}
	for start := time.Now(); time.Since(start) < spinLimit; {
		if !out.flush() {
			return false
		}
		if done() {
			s.rest, s.rested = s.rest/2, 0
			return true
		}
	}
	s.rest, s.rested = min(2*s.rest+1, maxSpinRest), 0
	return false
}
