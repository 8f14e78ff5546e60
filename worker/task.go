package worker

import (
	"context"
	"sync/atomic"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// task is the one long piece of work that a worker has: preparing a job, or
// serving in a ring. It runs beside the session, which must keep its heartbeat.
type task struct {
	cancel context.CancelFunc
	// stop asks a ring to stop after a whole step.
	stop atomic.Bool
	// standings has room for all that a task ever sends.
	standings chan *pb.Standing
	done      chan struct{}
}

// start cancels the worker's task, and runs work once that has ended. Work
// returns the worker's standing after it, or nil to drop the job and the session. Its ctx ends with a hard halt or the next task.
func (w *worker) start(work func(ctx context.Context, t *task) *pb.Standing) {
	previous := w.task
	previous.halt(false)
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel: cancel, standings: make(chan *pb.Standing, 2), done: make(chan struct{})}
	w.task = t
	go func() {
		defer close(t.done)
		if previous != nil {
			<-previous.done
		}
		t.standings <- work(ctx, t)
	}()
}

// news is nil, and so never ready, before the first task.
func (t *task) news() <-chan *pb.Standing {
	if t == nil {
		return nil
	}
	return t.standings
}

func (t *task) halt(gently bool) {
	switch {
	case t == nil:
	case gently:
		t.stop.Store(true)
	default:
		t.cancel()
	}
}
