package worker

import (
	"context"
	"time"

	"github.com/lockstep/lockstep/allreduce"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/train"
)

// progressEvery is the time between two reports of progress.
const progressEvery = 200 * time.Millisecond

// host is what the training loop sees of a worker: a train.Host and a tensor.Summer.
type host struct {
	*allreduce.Ring
	seat *seat

	checkpointAt time.Time
	curve        curve
	// The fields below describe the last step. Times run from the first step's start and leave out evaluation.
	began, reportedAt time.Time
	step, reported    int64
	loss              float64
	skipped           int64 // since the last report
	elapsed, waited   time.Duration
	// waitedBefore is the ring's total at the end of the last step or evaluation.
	waitedBefore time.Duration
	network      networkClock
}

// networkClock adds up the network time of the sums that belong to steps, and not to evaluations.
// A sum's is known only after the next, and what the sum was for only once that has ended.
type networkClock struct {
	total time.Duration
	// open is that of the sums since the last step or evaluation, if there have been any.
	open            time.Duration
	summed, stepped bool
}

func (c *networkClock) sum(ofPrevious time.Duration) {
	if c.summed {
		c.open += ofPrevious
	} else if c.stepped {
		c.total += ofPrevious
	}
	c.summed = true
}

func (c *networkClock) end(wasStep bool) {
	if wasStep {
		c.total += c.open
	}
	if c.summed {
		c.open, c.summed, c.stepped = 0, false, wasStep
	}
}

func newHost(s *seat, ring *allreduce.Ring) *host {
	step := s.form.Ring.Step
	h := &host{Ring: ring, seat: s, step: step, reported: step}
	s.observe(Moment{Phase: Compute, Step: step, State: s.trainer.State(), Ring: s.form.Ring})
	h.began = time.Now()
	h.checkpointAt = h.began.Add(-s.form.CheckpointAge.AsDuration())
	return h
}

// Sum implements tensor.Summer.
func (h *host) Sum(ctx context.Context, step int64, sum tensor.Vector, terms tensor.Terms) error {
	if h.seat.Observe != nil && terms.Float32 != nil {
		terms.Float32 = observedFolder{terms.Float32, len(sum.Float32) / 2, func() { h.seat.Observe(Moment{Phase: Reduce, Step: step}) }}
	}
	err := h.Ring.Sum(ctx, step, sum, terms)
	if err == nil {
		// Every member has taken part, so all have the state, and it is about to change.
		h.seat.port.offer.withdraw()
		h.network.sum(h.NetworkTime())
	}
	return err
}

// observedFolder calls observe when it has folded the middle of the vector.
type observedFolder struct {
	tensor.Folder
	middle  int
	observe func()
}

func (f observedFolder) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	f.Folder.Fold(sum, offset, shards, first)
	if offset <= f.middle && f.middle < offset+len(sum) {
		f.observe()
	}
}

// Wishes implements train.Host.
func (h *host) Wishes() (wishes train.Wish) {
	if h.seat.task.stop.Load() {
		wishes |= train.WishStop
	}
	if every := h.seat.parts.Spec.Checkpoint.Every.Duration; every > 0 && time.Since(h.checkpointAt) >= every {
		wishes |= train.WishCheckpoint
	}
	return wishes
}

// Stepped implements train.Host.
func (h *host) Stepped(p train.Progress) {
	now, waited := time.Now(), h.Waited()
	h.step, h.loss, h.elapsed = p.Step, p.Loss, now.Sub(h.began)
	h.waited, h.waitedBefore = h.waited+waited-h.waitedBefore, waited
	h.network.end(true)
	if p.Skipped {
		h.skipped++
	}
	if h.seat.rank == 0 {
		h.curve.add(p, h.seat.parts.Spec.Steps, h.elapsed)
	}
	if h.reportedAt.IsZero() || now.Sub(h.reportedAt) >= progressEvery && !h.seat.reports.crowded() {
		h.reportedAt = now
		h.report()
	}
	h.seat.observe(Moment{Phase: Compute, Step: p.Step, State: h.seat.trainer.State(), Ring: h.seat.form.Ring})
}

// report tells the leader of the last step, unless it has been told.
func (h *host) report() {
	if h.step == h.reported {
		return
	}
	h.reported = h.step
	ring, plan := h.seat.form.Ring, h.seat.parts.Plan
	h.seat.reports.add(&pb.Report{Kind: &pb.Report_Progress{Progress: &pb.Progress{
		Generation: ring.Generation, Step: h.step, Loss: h.loss, Curve: h.curve.take(), Skipped: h.skipped,
		Samples: plan.Samples(h.step), StartSamples: plan.Samples(ring.Step),
		Seconds: h.elapsed.Seconds(), BusySeconds: (h.elapsed - h.waited).Seconds(), NetworkSeconds: h.network.total.Seconds(),
	}}})
	h.skipped = 0
}

// Evaluated implements train.Host.
func (h *host) Evaluated(e train.Evaluation) {
	h.began, h.waitedBefore = h.began.Add(e.Took), h.Waited()
	h.network.end(false)
	h.seat.reports.add(&pb.Report{Kind: &pb.Report_Evaluation{Evaluation: &pb.Evaluation{Step: e.Step, Epoch: e.Epoch, Eval: e.Metrics}}})
}

// Checkpoint implements train.Host.
func (h *host) Checkpoint() {
	replica := h.seat.snapshot(false)
	h.seat.reports.add(&pb.Report{Kind: &pb.Report_Vote{Vote: &pb.Vote{
		Generation: h.seat.form.Ring.Generation, Step: replica.Step, Digest: replica.Digest,
	}}})
	h.checkpointAt = time.Now()
}
