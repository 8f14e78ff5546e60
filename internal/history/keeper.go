package history

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/internal/rpc"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// saveEvery is the pause between two rounds of saving, and saveGap that between two jobs of a round.
	saveEvery = 2 * time.Second
	saveGap   = 20 * time.Millisecond
	// storePatience bounds one call to the store.
	storePatience = 10 * time.Second
	// A history that is saved leaves memory when it has not been used for idleLimit,
	// or since the last round if more than maxHeld are there.
	idleLimit = time.Minute
	maxHeld   = 256
	// maxWaiting bounds the events of a job whose history cannot be read yet. The oldest are lost.
	maxWaiting = 1000
)

// Keeper keeps the histories of one leader's jobs. It reads and writes the
// store in the background: only Read and Close ever wait for that.
type Keeper struct {
	ctx       context.Context
	store     *checkpoint.Store
	log       *zap.Logger
	confirm   func(context.Context) error
	confirmed time.Time
	urgent    chan struct{}
	running   sync.WaitGroup
	// loads outlasts ctx, since Close may have to read before it can save.
	loads     context.Context
	stopLoads context.CancelFunc

	mu       sync.Mutex
	byFolder map[string]*entry
}

// entry is one job's history, in memory or on its way there.
type entry struct {
	job, folder string
	used        time.Time
	// history is nil until it has been read. Changes wait meanwhile.
	history *History
	waiting []func(*History)
	// frozen is a copy for readers, or nil if there has been a change since the last.
	frozen             *History
	unsaved, forgotten bool

	// reading is closed when the latest try at reading, made at readAt, has ended in readErr.
	reading chan struct{}
	readAt  time.Time
	readErr error
}

// NewKeeper returns one that saves until ctx ends, and only soon after confirm has succeeded:
// a leader that was frozen may have been deposed, and must not write over its successor's work.
func NewKeeper(ctx context.Context, store *checkpoint.Store, confirm func(context.Context) error, log *zap.Logger) *Keeper {
	k := &Keeper{ctx: ctx, store: store, confirm: confirm, log: log, urgent: make(chan struct{}, 1), byFolder: map[string]*entry{}}
	k.loads, k.stopLoads = context.WithCancel(context.WithoutCancel(ctx))
	k.running.Go(k.keep)
	return k
}

func (k *Keeper) entry(job, folder string) *entry {
	if k.byFolder[folder] == nil {
		k.byFolder[folder] = &entry{folder: folder}
	}
	e := k.byFolder[folder]
	e.job, e.used = job, time.Now()
	return e
}

func (e *entry) change(fn func(*History)) {
	if e.unsaved = true; e.history == nil {
		e.waiting = append(e.waiting[max(0, len(e.waiting)-maxWaiting+1):], fn)
		return
	}
	fn(e.history)
	e.frozen = nil
}

func (e *entry) freeze() *History {
	if e.frozen == nil && e.history != nil {
		e.frozen = e.history.clone()
	}
	return e.frozen
}

// Begin notes a submission. One that resumes from a checkpoint keeps the folder's history.
func (k *Keeper) Begin(job, folder string, resumes bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	e := k.entry(job, folder)
	if !resumes {
		e.history, e.waiting = &History{Format: format}, nil
	}
	e.change(func(h *History) { h.Generation = 0 })
}

// Add notes an event.
func (k *Keeper) Add(job, folder string, event *pb.Event) {
	if !leavesTrace(event) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.entry(job, folder).change(func(h *History) { h.add(event) })
	// Whoever hears of an end or a pause may stop the coordinator next.
	if event.GetDone() != nil || event.GetFailed() != nil || event.GetWaiting().GetPaused() {
		select {
		case k.urgent <- struct{}{}:
		default:
		}
	}
}

// Forget drops the histories of a job whose files are being deleted.
func (k *Keeper) Forget(job string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.byFolder, func(_ string, e *entry) bool {
		e.forgotten = e.job == job
		return e.forgotten
	})
}

// Read returns a job's history, which must not be changed. The pointer is new only if there may be news.
func (k *Keeper) Read(ctx context.Context, job, folder string) (*History, error) {
	k.mu.Lock()
	e := k.entry(job, folder)
	k.mu.Unlock()
	return k.read(ctx, e)
}

func (k *Keeper) read(ctx context.Context, e *entry) (*History, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if e.history != nil {
		return e.freeze(), nil
	}
	if e.reading == nil || e.readErr != nil && time.Since(e.readAt) >= saveEvery {
		e.reading, e.readAt, e.readErr = make(chan struct{}), time.Now(), nil
		go k.load(e)
	}
	reading := e.reading
	k.mu.Unlock()
	select {
	case <-reading:
	case <-ctx.Done():
	}
	k.mu.Lock()
	if e.history != nil {
		return e.freeze(), nil
	}
	return nil, cmp.Or(e.readErr, ctx.Err(), context.DeadlineExceeded)
}

// load outlasts its caller, so that an impatient one finds the history there the next time.
func (k *Keeper) load(e *entry) {
	ctx, cancel := context.WithTimeout(k.loads, storePatience)
	defer cancel()
	h, err := Load(ctx, k.store, e.folder)
	if errors.Is(err, errDamaged) {
		k.log.Warn("starting a job's history afresh", zap.Error(err))
		h, err = &History{Format: format}, nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	defer close(e.reading)
	if e.readErr = err; err != nil || e.history != nil {
		return
	}
	for _, fn := range e.waiting {
		fn(h)
	}
	e.history, e.waiting = h, nil
}

func (k *Keeper) keep() {
	for failing := false; ; {
		select {
		case <-time.After(saveEvery):
		case <-k.urgent:
		case <-k.ctx.Done():
			return
		}
		err := k.saveAll(k.ctx, saveGap)
		if err != nil && !failing && k.ctx.Err() == nil {
			k.log.Warn("cannot save a job's history, and will keep trying", zap.Error(err))
		}
		failing = err != nil
		k.release()
	}
}

func (k *Keeper) saveAll(ctx context.Context, gap time.Duration) (first error) {
	k.mu.Lock()
	unsaved := slices.DeleteFunc(slices.Collect(maps.Values(k.byFolder)), func(e *entry) bool { return !e.unsaved })
	k.mu.Unlock()
	for _, e := range unsaved {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		first = cmp.Or(first, k.save(ctx, e))
		rpc.Sleep(ctx, gap)
	}
	return first
}

func (k *Keeper) save(ctx context.Context, e *entry) error {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	if _, err := k.read(ctx, e); err != nil {
		return err
	}
	if now := time.Now(); now.Sub(k.confirmed) >= saveEvery {
		if err := k.confirm(ctx); err != nil {
			return err
		}
		k.confirmed = now
	}
	k.mu.Lock()
	h, forgotten := e.freeze(), e.forgotten
	k.mu.Unlock()
	if forgotten {
		return nil
	}
	err := h.save(ctx, k.store, e.folder)
	k.mu.Lock()
	e.unsaved, forgotten = err != nil || e.frozen != h, e.forgotten
	k.mu.Unlock()
	if forgotten {
		return k.store.Delete(ctx, e.folder+FileName) // the write may have landed after the folder was emptied
	}
	return err
}

func (k *Keeper) release() {
	k.mu.Lock()
	defer k.mu.Unlock()
	limit := idleLimit
	if len(k.byFolder) > maxHeld {
		limit = saveEvery
	}
	maps.DeleteFunc(k.byFolder, func(_ string, e *entry) bool {
		return (!e.unsaved || errors.Is(e.readErr, errNewer)) && time.Since(e.used) > limit
	})
}

// Close waits for the end of the keeper's own context, and then saves what is left for as long as ctx lasts.
func (k *Keeper) Close(ctx context.Context) error {
	defer k.stopLoads()
	k.running.Wait()
	return k.saveAll(ctx, 0)
}
