package worker

import (
	"context"
	"fmt"
	"io"

	"go.uber.org/zap"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/internal/rpc"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/train"
)

// assignment is the job that a worker has. Its task alone touches the parts and the state.
type assignment struct {
	name, ticket string
	uploads      *uploads
	// wanted ends, by drop, when the worker is told to give the job up.
	wanted context.Context
	drop   context.CancelFunc

	parts   *job.Parts
	trainer *train.Trainer
	// probe names the model's arithmetic, unless that is Lockstep's own.
	probe string
	// lineage is that of the trainer's state, and changes only with it.
	lineage string
}

// prepare drops the worker's job and takes on the one in the order, if any. It returns the standing meanwhile.
func (w *worker) prepare(order *pb.Prepare) *pb.Standing {
	old := w.job
	w.job = nil
	if order.Ticket != "" {
		w.job = &assignment{name: order.Name, ticket: order.Ticket, uploads: w.startUploads(order.Name)}
		w.job.wanted, w.job.drop = context.WithCancel(context.Background())
	}
	a := w.job
	w.start(func(ctx context.Context, _ *task) *pb.Standing {
		if old != nil {
			w.port.offer.withdraw()
			old.close()
			w.reports.lastVote.Store(nil) // the next job's generations may have the same numbers
		}
		if a == nil {
			return &pb.Standing{}
		}
		if err := w.build(ctx, a, order.Spec); err != nil {
			a.release()
			cause := status.Convert(err).Message()
			if ctx.Err() == nil {
				w.Log.Warn("cannot prepare the job", zap.String("job", a.name), zap.String("because", cause))
			}
			return &pb.Standing{Stage: pb.Standing_UNFIT, Ticket: a.ticket, Cause: &pb.Standing_Error{Error: printable(cause)}}
		}
		w.Log.Info("prepared", zap.String("job", a.name))
		return &pb.Standing{Stage: pb.Standing_HALTED, Ticket: a.ticket, Probe: a.probe}
	})
	if old != nil {
		old.drop() // only now that its task is cancelled, which would otherwise take this for a crash
	}
	if a == nil {
		return &pb.Standing{}
	}
	return &pb.Standing{Stage: pb.Standing_PREPARING, Ticket: a.ticket}
}

// build fetches what the cache lacks of a job's files, and builds its trainer.
func (w *worker) build(ctx context.Context, a *assignment, sealed string) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("building the job panicked: %v", cause)
		}
	}()
	spec, err := job.Unmarshal([]byte(sealed))
	if err != nil {
		return err
	}
	for _, id := range spec.Files() {
		if w.Cache.Has(id) {
			continue
		}
		err := w.cluster.Call(ctx, 0, func(leader *rpc.Leader) error {
			return leader.Get(ctx, rpc.ContentFile(id), func(r io.Reader) error { return w.Cache.Put(id, r) })
		})
		if err != nil {
			return fmt.Errorf("fetching its data: %s", status.Convert(err).Message())
		}
	}
	if a.parts, err = job.BuildContext(ctx, spec, w.Cache, w.Threads); err != nil {
		return err
	}
	if a.probe, err = a.parts.Probe(ctx); err != nil {
		return err
	}
	if hosted, ok := a.parts.Model.(model.Hosted); ok {
		hosted.EndWith(a.wanted)
	}
	a.trainer, err = train.New(a.parts)
	return err
}

func (a *assignment) replica() *pb.Replica {
	state := a.trainer.State()
	return &pb.Replica{Lineage: a.lineage, Step: state.Step, Digest: state.Digest()}
}

// fileSize is usually a little more than the state takes as a file.
func (a *assignment) fileSize() int {
	size := 64 << 10 // for the header
	for _, t := range a.trainer.State().Tensors() {
		size += len(t.Bytes)
	}
	return size
}

func (a *assignment) close() {
	a.uploads.close()
	a.release()
}

func (a *assignment) release() {
	if a.parts != nil {
		_ = a.parts.Close()
	}
	a.parts, a.trainer = nil, nil
}
