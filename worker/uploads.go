package worker

import (
	"context"
	"io"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// Snapshots wait for their upload, up to queueBytes or maxQueued of them but always two.
// Past that some are skipped: training never waits for the store.
const (
	queueBytes = 64 << 20
	maxQueued  = 16
)

// While the ring trains, an upload rests between bursts. With no core to spare,
// it would otherwise take all of its processor time from one step.
const (
	uploadBurst = 4 << 20
	uploadRest  = 10 * time.Millisecond
)

func paced(r io.Reader) io.Reader {
	sent := 0
	return readerFunc(func(p []byte) (int, error) {
		if sent >= uploadBurst {
			sent = 0
			time.Sleep(uploadRest)
		}
		n, err := r.Read(p)
		sent += n
		return n, err
	})
}

// snapshot is a checkpoint on its way to the store.
type snapshot struct {
	generation int64
	replica    *pb.Replica
	final      bool
	file       []byte
	agreed     bool
	// abandon ends its upload; nil until that has begun.
	abandon context.CancelFunc
}

// uploads sends a job's snapshots to the coordinator, in order, each once the ring has agreed on it.
type uploads struct {
	wake chan struct{}
	stop context.CancelFunc
	done chan struct{}

	mu    sync.Mutex
	queue []*snapshot
	// spare is the memory of a snapshot that is done with.
	spare []byte
}

func (w *worker) startUploads(job string) *uploads {
	ctx, stop := context.WithCancel(context.Background())
	u := &uploads{wake: make(chan struct{}, 1), stop: stop, done: make(chan struct{})}
	go func() {
		defer close(u.done)
		for ctx.Err() == nil {
			upload, s := u.next(ctx)
			if s == nil {
				select {
				case <-u.wake:
				case <-ctx.Done():
				}
				continue
			}
			err := w.cluster.Call(upload, 0, func(leader *rpc.Leader) error {
				file := w.observedReader(s.file, Moment{Phase: Checkpoint, Step: s.replica.Step})
				if !s.final {
					file = paced(file)
				}
				return leader.Put(upload, rpc.CheckpointFile(job, s.replica, s.final), file)
			})
			if err != nil && upload.Err() == nil {
				w.Log.Info("checkpoint dropped", zap.Int64("step", s.replica.Step), zap.Error(err))
			}
			u.finish(s)
		}
	}()
	return u
}

// reserve readies the memory of the first snapshot. The first touch of fresh
// memory takes several times as long as the copy, and would stall the ring.
func (u *uploads) reserve(size int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.spare == nil && len(u.queue) == 0 {
		u.spare = make([]byte, size)
		clear(u.spare)
	}
}

// add queues the snapshot that take writes, and returns its name.
func (u *uploads) add(generation int64, lineage string, final bool, take func(dst []byte) ([]byte, checkpoint.Info)) *pb.Replica {
	u.mu.Lock()
	defer u.mu.Unlock()
	// The oldest stays, or a fast ring would outrun every agreement and save nothing.
	if n := len(u.queue); n >= 2 && (n >= maxQueued || (n+1)*len(u.queue[0].file) > queueBytes) {
		u.spare = u.queue[1].file
		u.queue = slices.Delete(u.queue, 1, 2)
	}
	file, info := take(u.spare)
	s := &snapshot{generation: generation, final: final, file: file, replica: &pb.Replica{Lineage: lineage, Step: info.Step, Digest: info.Digest}}
	u.queue, u.spare = append(u.queue, s), nil
	return s.replica
}

// agree frees the snapshots up to the vote's for upload: replicas that agree now agreed before.
func (u *uploads) agree(vote *pb.Vote) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, s := range u.queue {
		s.agreed = s.agreed || s.generation == vote.Generation && s.replica.Step <= vote.Step
	}
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

// newRing drops the snapshots that the last ring did not agree on, and the one that was to end it.
func (u *uploads) newRing() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.queue = slices.DeleteFunc(u.queue, func(s *snapshot) bool {
		stale := !s.agreed || s.final
		if stale && s.abandon != nil {
			s.abandon()
		}
		return stale
	})
}

func (u *uploads) next(ctx context.Context) (context.Context, *snapshot) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.queue) == 0 || !u.queue[0].agreed {
		return nil, nil
	}
	s := u.queue[0]
	// A final snapshot goes again with each agreement: only one that arrives
	// after the whole ring has reported to the present leader can end the job.
	s.agreed = !s.final
	ctx, s.abandon = context.WithCancel(ctx)
	return ctx, s
}

func (u *uploads) finish(s *snapshot) {
	u.mu.Lock()
	defer u.mu.Unlock()
	s.abandon()
	if !s.final {
		u.queue = slices.DeleteFunc(u.queue, func(other *snapshot) bool { return other == s })
		u.spare = s.file
	}
}

func (u *uploads) close() {
	u.stop()
	<-u.done
}
