package coordinator

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
)

// sweepTimeout bounds one sweep of a store that does not answer.
const sweepTimeout = 10 * time.Second

// sweeper deletes the checkpoints that a job's record no longer lists, and any that it never did.
type sweeper struct {
	term  *term
	store *checkpoint.Store

	// mu is held through a sweep, so that no upload starts between its listing and its deletions.
	mu        slowLock
	uploading map[string]int
}

// spare keeps a key from being swept during its upload. The function that it
// returns ends that, and sweeps the job's folder.
func (s *sweeper) spare(job, key string) (finish func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uploading[key]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.uploading[key]--; s.uploading[key] == 0 {
			delete(s.uploading, key)
		}
		if err := s.sweep(job); err != nil {
			s.term.log.Warn("cannot delete old checkpoints", zap.String("job", job), zap.Error(err))
		}
	}
}

func (s *sweeper) sweep(job string) error {
	folder, kept := s.term.kept(job)
	if len(kept) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.term.ctx), sweepTimeout)
	defer cancel()
	keys, err := s.store.List(ctx, folder)
	if err != nil {
		return err
	}
	// Only files older than a published one go. A newer one may be the next
	// leader's, if this one has been deposed and does not know it yet.
	newest, _, _ := checkpoint.ParseKey(kept[len(kept)-1])
	for _, key := range keys {
		step, digest, ok := checkpoint.ParseKey(key)
		ours := ok && key == folder+checkpoint.Key(step, digest)
		if ours && step <= newest && !slices.Contains(kept, key) && s.uploading[key] == 0 {
			if err := s.store.Delete(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}
