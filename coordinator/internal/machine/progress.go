package machine

import (
	"fmt"
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// progressed takes a member's progress. The ring's first member speaks for all.
func (m *Machine) progressed(j *run, w *member, p *pb.Progress, at time.Time) {
	if p.Generation != j.ring.Generation {
		return
	}
	m.timePace(j, w, p)
	if w.Id != j.ring.Workers[0].Id || p.Step <= j.Tally.Step {
		return
	}

	if p.Step > j.furthest {
		j.furthest, j.stride = p.Step, max(j.stride/2, p.Step-j.Tally.Step)
		m.acquit(j)
	}

	if j.skipped += p.Skipped; j.skipped >= max(j.skipsToWarn, 1) {
		j.skipsToWarn = 2 * j.skipped
		m.warn(j, fmt.Sprintf("%d of the first %d steps were skipped, for a loss or gradient that was not finite: "+
			"if that goes on, lower optimizer.lr or add clip", j.skipped, p.Step))
	}

	t := j.Tally
	switch {
	case t.Generation == p.Generation:
		t.Seconds += p.Seconds - t.GenerationSeconds
	case !j.progressAt.IsZero():
		t.Seconds += at.Sub(j.progressAt).Seconds() // the recovery counts too
	default:
		t.Seconds += p.Seconds
		// Steps that went unreported before a wait have no time, so their samples stay out of the rate.
		t.FirstSamples += max(0, p.StartSamples-t.Samples)
	}
	if t.Generation == 0 {
		t.FirstSamples = p.StartSamples
	}
	t.Generation, t.GenerationSeconds, t.Step, t.Samples, t.Loss = p.Generation, p.Seconds, p.Step, p.Samples, p.Loss
	j.progressAt = at
	j.speed.measure(p)
	for _, point := range p.Curve {
		point.Seconds += t.Seconds - p.Seconds
	}

	m.announce(j, &pb.Event{Kind: &pb.Event_Progress{Progress: &pb.ProgressEvent{
		Generation: p.Generation, Step: p.Step, Loss: p.Loss, Curve: p.Curve,
		Steps: j.spec.Steps, SamplesPerS: j.samplesPerSecond(), RingSize: int32(len(j.ring.Workers)),
	}}})
}

func (j *run) samplesPerSecond() float64 {
	if j.Tally.Seconds <= 0 {
		return 0
	}
	return float64(j.Tally.Samples-j.Tally.FirstSamples) / j.Tally.Seconds
}

// evaluated passes on the first report of each evaluation; every member sends one, and a new ring may repeat it.
func (m *Machine) evaluated(j *run, e *pb.Evaluation) {
	if e.Step > j.Tally.EvaluatedStep && j.ring.Lineage == j.Lineage {
		j.Tally.EvaluatedStep = e.Step
		m.announce(j, &pb.Event{Kind: &pb.Event_Eval{Eval: e}})
	}
}
