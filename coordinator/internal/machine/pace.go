package machine

import (
	"fmt"
	"slices"
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// paceWindow is the training time over which a member's pace is measured.
	paceWindow = 1.0 // seconds
	// A member is slow if it holds up its ring by slowFactor for slowWindows in a row.
	// Smaller or briefer differences are mostly the noise of a shared machine.
	slowFactor  = 2.5
	slowWindows = 3
	// slowMemory is how long a member is taken for slow before it gets another try.
	slowMemory = time.Minute
	// joinLoss is the share of its speed below which a ring counts as slowed by a join.
	joinLoss = 0.9
)

// pace is how fast a member works through a shard.
type pace struct {
	// mark is the progress at which the open window began, and newest the last in this ring, if any.
	mark, newest *pb.Progress
	// busy is its working time for each step of the last window; 0 until there is one.
	busy    float64
	lagging int

	// slowness is its time for a shard over the others', while it is taken for slow.
	slowness  float64
	slowUntil time.Duration
}

func (p *pace) cost() float64 { return max(1, p.slowness) }

func (p *pace) restart(step int64) {
	p.mark, p.newest, p.busy, p.lagging = &pb.Progress{Step: step}, nil, 0, 0
}

// timePace notes a member that keeps the rest of its ring waiting, so that shards move off it.
func (m *Machine) timePace(j *run, w *member, p *pb.Progress) {
	mark := w.pace.mark
	w.pace.newest = p
	if j.stage != training || p.Seconds-mark.Seconds < paceWindow || p.Step <= mark.Step {
		return
	}
	w.pace.mark, w.pace.busy = p, (p.BusySeconds-mark.BusySeconds)/float64(p.Step-mark.Step)

	var own float64
	var busy, perShard []float64
	for i, other := range j.seated {
		shardTime := other.pace.busy / float64(len(j.ring.Workers[i].Shards))
		if other == w {
			own = shardTime
		} else if other.pace.busy > 0 {
			busy, perShard = append(busy, other.pace.busy), append(perShard, shardTime)
		}
	}
	if len(busy) == 0 || w.pace.busy < slowFactor*median(busy) || own < slowFactor*median(perShard) {
		w.pace.lagging = 0
		return
	}
	if w.pace.lagging++; w.pace.lagging < slowWindows || w.pace.slowness > 0 {
		return
	}
	w.pace.slowness, w.pace.slowUntil = own/median(perShard), m.now+slowMemory
	m.warn(j, fmt.Sprintf("worker %s is %.1f times slower than the others, so shards are moving off it", w.Id, w.pace.slowness))
	j.speed.rebalancing = true
	m.touch(j)
}

// times returns those of each member of a training ring, or nil until all have reported.
func (j *run) times() (times []*pb.Times) {
	for _, w := range j.seated {
		p := w.pace.newest
		if p == nil || j.stage != training {
			return nil
		}
		times = append(times, &pb.Times{Step: p.Step, Seconds: p.Seconds, BusySeconds: p.BusySeconds, NetworkSeconds: p.NetworkSeconds})
	}
	return times
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

func (m *Machine) forgetSlowness() {
	for _, w := range m.sorted {
		if w.pace.slowness > 0 && m.now >= w.pace.slowUntil {
			w.pace.slowness = 0
			if w.job != nil {
				w.job.speed.rebalancing = true
				m.touch(w.job)
			}
		}
	}
}

// speed compares a ring with the one before it.
type speed struct {
	rebalancing bool
	// now and beforeJoin are in samples a second; 0 until measured.
	now, beforeJoin float64
	workersBefore   int
}

func (s *speed) measure(p *pb.Progress) {
	if p.Seconds >= paceWindow {
		s.now = float64(p.Samples-p.StartSamples) / p.Seconds
	}
}

// ringChanged keeps the speed from before a join, or before several in a row.
func (s *speed) ringChanged(reason string, workers int) {
	if reason != reasonJoin {
		s.beforeJoin = 0
	} else if s.now > 0 {
		s.beforeJoin, s.workersBefore = s.now, workers
	}
	s.now, s.rebalancing = 0, false
}

// note says so if a join made the job slower.
func (s *speed) note(workers int) string {
	if s.now == 0 || s.now >= joinLoss*s.beforeJoin {
		return ""
	}
	return fmt.Sprintf("a join made the job slower: %.0f samples/s on %d workers, %.0f on %d; consider workers.max: %[4]d",
		s.now, workers, s.beforeJoin, s.workersBefore)
}
