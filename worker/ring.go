package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/model"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/train"
)

// maxMessage bounds an error's text, which goes into etcd.
const maxMessage = 8 << 10

// maxLosses is how often a model's process may die at one step before that counts as the job's error, and not this worker's.
const maxLosses = 3

// losses counts the deaths of a job's model at one step. Only tasks touch it.
type losses struct {
	ticket string
	step   int64
	count  int
}

func (l *losses) add(ticket string, step int64) int {
	if l.ticket != ticket || l.step != step {
		*l = losses{ticket: ticket, step: step}
	}
	l.count++
	return l.count
}

// seat is a worker's part in one generation of a ring.
type seat struct {
	*worker
	*assignment
	form *pb.Form
	task *task
	rank int
	// reach turns a member's address into one that this worker can dial.
	reach func(address string) string
	// silence is how long a link may carry nothing.
	silence time.Duration
}

// form starts the worker in a ring, and returns its standing meanwhile.
func (w *worker) form(form *pb.Form, leader *rpc.Leader) *pb.Standing {
	deadAfter := leader.DeadAfter.AsDuration()
	s := &seat{
		worker: w, assignment: w.job, form: form, reach: reacher(leader),
		rank: slices.IndexFunc(form.Ring.Workers, func(s *pb.Seat) bool { return s.Id == w.ID }),
		// A little longer than the leader waits, so that a frozen member is not taken for a bad link.
		silence: deadAfter + deadAfter/4,
	}
	w.start(func(ctx context.Context, t *task) *pb.Standing {
		s.task = t
		return s.serve(ctx)
	})
	return s.at(pb.Standing_HEALING)
}

func (s *seat) at(stage pb.Standing_Stage) *pb.Standing {
	return &pb.Standing{Stage: stage, Ticket: s.ticket, Generation: s.form.Ring.Generation, Probe: s.probe}
}

// serve returns, once the ring is over, what state the worker holds and why it stopped.
// It returns nil if the worker is to count as lost.
func (s *seat) serve(ctx context.Context) *pb.Standing {
	s.uploads.newRing()
	outcome, err := s.train(ctx)
	if errors.Is(err, model.ErrLost) && s.losses.add(s.ticket, s.trainer.State().Step) < maxLosses {
		s.Log.Warn("starting afresh", zap.String("job", s.name), zap.Error(err))
		return nil
	}
	halted := s.at(pb.Standing_HALTED)

	var link *allreduce.LinkError
	var broken brokenLink
	var damaged damagedCheckpoint
	switch {
	case err != nil && ctx.Err() != nil, outcome.Kind == train.Stopped:
	case err == nil:
		halted.Holding = s.snapshot(true)
		halted.Cause = &pb.Standing_Ending{Ending: &pb.Ending{
			Finished: outcome.Kind == train.Finished, Loss: outcome.Loss, Eval: outcome.Metrics, Reason: outcome.Reason,
		}}
	case errors.As(err, &link):
		seats := s.form.Ring.Workers
		halted.Cause = brokenLink{seats[link.From].Id, seats[link.To].Id, link.Err}.cause()
	case errors.As(err, &broken):
		halted.Cause = broken.cause()
	case errors.As(err, &damaged):
		halted.Cause = &pb.Standing_Damaged{Damaged: printable(err.Error())}
	default:
		halted.Cause = &pb.Standing_Error{Error: printable(err.Error())}
	}
	if err != nil && ctx.Err() == nil {
		s.Log.Warn("ring stopped", zap.Int64("generation", halted.Generation), zap.Error(err))
	}
	if halted.Holding == nil {
		halted.Holding = s.replica()
	}
	s.port.offer.extend(s.trainer.State(), halted.Holding)
	return halted
}

// train links up with the ring, catches up with it, and runs the training loop.
func (s *seat) train(ctx context.Context) (train.Outcome, error) {
	plan := allreduce.Plan{Name: fmt.Sprintf("%s/%d", s.form.Ring.Lineage, s.form.Ring.Generation), Rank: s.rank, Timeout: s.silence}
	for _, member := range s.form.Ring.Workers {
		plan.Members = append(plan.Members, allreduce.Member{Address: s.reach(member.Address), Shards: len(member.Shards)})
	}
	ring, err := s.port.rings.Join(ctx, plan)
	if err != nil {
		return train.Outcome{}, err
	}
	// After an error the links stay up until the leader halts the ring, so that only the real fault is reported.
	context.AfterFunc(ctx, func() { _ = ring.Close() })
	if err := s.heal(ctx); err != nil {
		return train.Outcome{}, err
	}
	if s.rank == 0 {
		s.uploads.reserve(s.fileSize())
	}
	s.task.standings <- s.at(pb.Standing_TRAINING)
	s.Log.Info("training", zap.String("job", s.name), zap.Int64("generation", s.form.Ring.Generation),
		zap.Int64("step", s.form.Ring.Step), zap.Int32s("shards", s.form.Ring.Workers[s.rank].Shards))

	stopAt := int64(-1)
	if s.form.Ring.StopAt != nil {
		stopAt = *s.form.Ring.StopAt
	}
	host := newHost(s, ring)
	defer host.report()
	outcome, err := s.trainer.Run(ctx, host, host, stopAt)
	if err == nil {
		_ = ring.Close()
	}
	return outcome, err
}

// snapshot names the state for a vote. The ring's first member also queues it for upload.
func (s *seat) snapshot(final bool) *pb.Replica {
	if s.rank == 0 {
		return s.uploads.add(s.form.Ring.Generation, s.lineage, final, s.trainer.Snapshot)
	}
	s.observe(Moment{Phase: Checkpoint, Step: s.trainer.State().Step})
	return s.replica()
}

// brokenLink is a failure to get bytes from one member to another.
type brokenLink struct {
	from, to string
	error
}

func (b brokenLink) cause() *pb.Standing_Broken {
	return &pb.Standing_Broken{Broken: &pb.BrokenLink{From: b.from, To: b.to, Error: printable(b.Error())}}
}

// printable makes any text fit for a protobuf string.
func printable(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxMessage)], "?")
}
