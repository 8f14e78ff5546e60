package worker

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// stuckAfter is how long a cancelled task may hold up the next before the leader is told to count the worker out.
const stuckAfter = 2 * time.Second

// task is the one long piece of work that a worker has: preparing a job, or
// serving in a ring. It runs beside the session, which must keep its heartbeat.
type task struct {
	cancel context.CancelFunc
	// stop asks a ring to stop after a whole step.
	stop atomic.Bool
	// standings has room for all that a task ever sends.
	standings chan *pb.Standing
	done      chan struct{}
	// queued is when it, or the first of the tasks that wait before it, began to wait. It is nil once it runs.
	queued atomic.Pointer[time.Time]
}

// start cancels the worker's task, and runs work once that has ended. Work
// returns the worker's standing after it, or nil to drop the job and the session. Its ctx ends with a hard halt or the next task.
func (w *worker) start(work func(ctx context.Context, t *task) *pb.Standing) {
	previous := w.task
	previous.halt(false)
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel: cancel, standings: make(chan *pb.Standing, 2), done: make(chan struct{})}
	w.task = t
	if previous != nil {
		t.queued.Store(cmp.Or(previous.queued.Load(), new(time.Now())))
	}
	go func() {
		defer close(t.done)
		if previous != nil {
			<-previous.done
		}
		t.queued.Store(nil)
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

// stuck reports whether an earlier task will not end: Go cannot stop a model that loops.
func (t *task) stuck() bool {
	if t == nil {
		return false
	}
	queued := t.queued.Load()
	return queued != nil && time.Since(*queued) >= stuckAfter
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
