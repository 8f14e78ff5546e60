package coordinator

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/history"
	"github.com/lockstep/lockstep/internal/rpc"
)

const (
	// sweepTimeout bounds one sweep of a store that does not answer.
	sweepTimeout = 10 * time.Second
	// eraseRetry is the time between tries to finish a job's deletion.
	eraseRetry = 10 * time.Second
	// orphanAge is the least time for which an upload waits for the job that is to name it.
	orphanAge = time.Hour
)

// sweeper deletes from the store what no job wants. Whatever may make a key wanted pins it
// meanwhile, and the sweeper claims a key before it asks the machine about it.
type sweeper struct {
	*claims
	term  *term
	store *checkpoint.Store
	// alone is for a local run, which has no successor, and whose last sweep outlasts its term.
	alone bool

	// orphans holds the content keys that the last look found unused, and that nobody has asked about since.
	orphans sync.Map
}

// wholeJob is the key that stands for all of a job's own files.
func wholeJob(name string) string { return name + "/" }

// deleteIf deletes a key that nobody has pinned, if it is then found unwanted.
func (s *sweeper) deleteIf(ctx context.Context, key string, unwanted func() bool) error {
	release, _ := s.try(key, claiming)
	if release == nil {
		return nil
	}
	defer release()
	if !unwanted() {
		return nil
	}
	return s.store.Delete(ctx, key)
}

// sweep deletes the checkpoints that a job's record no longer lists, and any that it never did.
func (s *sweeper) sweep(job string) error {
	folder, kept := s.term.kept(job)
	if len(kept) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.term.ctx), sweepTimeout)
	defer cancel()
	keys, err := s.store.List(ctx, folder)
	for _, key := range keys {
		if err == nil && superseded(key, folder, kept) {
			err = s.deleteIf(ctx, key, func() bool {
				folder, kept := s.term.kept(job)
				return superseded(key, folder, kept) && (s.alone || s.term.stillLeads())
			})
		}
	}
	return err
}

// superseded accepts only checkpoints older than a published one. A newer one may be
// the next leader's, if this one has been deposed and does not know it yet.
func superseded(key, folder string, kept []string) bool {
	if len(kept) == 0 || slices.Contains(kept, key) {
		return false
	}
	newest, _, _ := checkpoint.ParseKey(kept[len(kept)-1])
	step, digest, ok := checkpoint.ParseKey(key)
	return ok && key == folder+checkpoint.Key(step, digest) && step <= newest
}

// erase removes the files of a job that is being deleted, and then its record.
func (s *sweeper) erase(job string) error {
	ctx := s.term.ctx
	release, err := s.await(ctx, claiming, wholeJob(job))
	if err != nil {
		return err
	}
	defer release()
	contents, doomed := s.deleting()[job]
	if !doomed {
		return ctx.Err()
	}
	for _, prefix := range []string{job + "/", job + machine.AsideMark} {
		keys, err := s.store.List(ctx, prefix)
		if err != nil {
			return err
		}
		for _, key := range keys {
			// Whatever else someone keeps there stays.
			_, _, isCheckpoint := checkpoint.ParseKey(key)
			if strings.Count(key, "/") != 1 || !isCheckpoint && path.Base(key) != history.FileName {
				continue
			}
			if !s.term.stillLeads() {
				return errNotLeader
			}
			if err := s.store.Delete(ctx, key); err != nil {
				return err
			}
		}
	}
	for _, id := range contents {
		if err := s.deleteIf(ctx, contentFolder+id, func() bool { return s.unused(id) && s.term.stillLeads() }); err != nil {
			return err
		}
	}
	return s.term.apply(machine.Erased{Job: job})
}

func (s *sweeper) deleting() (jobs map[string][]string) {
	_ = s.term.read(func(m *machine.Machine) error { jobs = m.Deleting(); return nil })
	return jobs
}

func (s *sweeper) unused(id string) (unused bool) {
	_ = s.term.read(func(m *machine.Machine) error { unused = !m.Uses(id); return nil })
	return unused
}

// collectOrphans deletes the content that no job names, nor did at the last call.
func (s *sweeper) collectOrphans() error {
	keys, err := s.store.List(s.term.ctx, contentFolder)
	for _, key := range keys {
		if id := strings.TrimPrefix(key, contentFolder); err == nil && data.CheckID(id) == nil {
			err = s.deleteIf(s.term.ctx, key, func() bool {
				_, known := s.orphans.LoadAndDelete(key)
				unused := s.unused(id)
				if unused && !known {
					s.orphans.Store(key, nil)
				}
				return unused && known && s.term.stillLeads()
			})
		}
	}
	return err
}

// run finishes the deletions that were cut short, and collects orphans, until the term ends.
func (s *sweeper) run() {
	var collected time.Time
	for ctx := s.term.ctx; ctx.Err() == nil; rpc.Sleep(ctx, eraseRetry) {
		for _, job := range slices.Sorted(maps.Keys(s.deleting())) {
			if err := s.erase(job); err != nil && ctx.Err() == nil {
				s.term.log.Warn("cannot delete a job's files; will try again", zap.String("job", job), zap.Error(err))
			}
		}
		if time.Since(collected) >= orphanAge {
			if err := s.collectOrphans(); err != nil && ctx.Err() == nil {
				s.term.log.Warn("cannot delete unused data", zap.Error(err))
			}
			collected = time.Now()
		}
	}
}
