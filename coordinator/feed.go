package coordinator

import (
	"context"
	"crypto/rand"
	"slices"
	"sort"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lockstep/lockstep/coordinator/internal/dashboard"
	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/internal/history"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// A feed keeps feedLength events of the last recentEvents, and oldEvents
	// before those, progress aside. A watcher that falls further behind misses some.
	feedLength   = 4096
	recentEvents = time.Minute
	oldEvents    = 256
	// restingFeed is how long after a job ends, or begins to wait, its feed shrinks to that event.
	restingFeed = 10 * time.Minute
	pruneEvery  = 10 * time.Second
	// staleProgress is the age past which progress is of no interest to a watcher who has just come.
	staleProgress = 2 * time.Second
	// lastSave is how long a leader that is stopping tries to save its jobs' histories.
	lastSave = 2 * time.Second
)

// feed is the recent events of one submission. Watchers read it at their own
// pace, so a slow one holds up nothing. The term's lock guards it.
type feed struct {
	id string
	// sightings is only ever added to or replaced, since watchers hold parts of it.
	sightings []*pb.Sighting
	next      int64
	// grown is closed, and replaced, on each change.
	grown  chan struct{}
	counts dashboard.Counts
}

// feeds holds the feed and the history of each job for one term.
type feeds struct {
	term      *term
	byJob     map[string]*feed
	histories *history.Keeper
	// pruned is zero until the first effects, which repeat what an earlier leader announced, have been published.
	pruned time.Time
}

func (s *server) newFeeds(t *term) *feeds {
	fs := &feeds{term: t, byJob: map[string]*feed{}, histories: history.NewKeeper(t.ctx, s.Store, t.fence, t.log)}
	if s.Local != nil {
		go fs.noteFaults(s.Local.Faults)
	}
	return fs
}

// noteFaults adds to the history of a local run's one job, which is at the top of the store.
func (fs *feeds) noteFaults(faults <-chan *pb.Event) {
	for {
		select {
		case fault := <-faults:
			fs.histories.Add("", "", fault)
		case <-fs.term.ctx.Done():
			return
		}
	}
}

// close ends the term. Only a leader that was asked to stop, by the end of serving, has time to save what is left.
func (fs *feeds) close(serving context.Context) {
	patience := time.Duration(0)
	if serving.Err() != nil {
		patience = lastSave
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(serving), patience)
	defer cancel()
	fs.term.end(nil)
	if err := fs.histories.Close(ctx); err != nil {
		fs.term.log.Warn("the newest part of a job's history is not saved", zap.Error(err))
	}
}

func (fs *feeds) of(job string) *feed {
	if fs.byJob[job] == nil {
		fs.byJob[job] = &feed{id: rand.Text(), grown: make(chan struct{})}
	}
	return fs.byJob[job]
}

// publish passes on the events among the effects.
func (fs *feeds) publish(effects machine.Effects) {
	m := fs.term.machine
	for _, job := range effects.Begun {
		fs.of(job).restart()
		if folder, checkpoints := m.Kept(job); m.Has(job) == nil {
			fs.histories.Begin(job, folder, len(checkpoints) > 0)
		}
	}
	for _, e := range effects.Events {
		event := &pb.Event{Time: timestamppb.Now(), Kind: e.Event.Kind}
		fs.logEvent(e.Job, event)
		fs.of(e.Job).add(event)
		if isNews := !fs.pruned.IsZero() || event.GetRing() != nil; isNews && m.Has(e.Job) == nil {
			folder, _ := m.Folder(e.Job)
			fs.histories.Add(e.Job, folder, event)
		}
	}
	for _, job := range effects.Deleted {
		close(fs.of(job).grown)
		delete(fs.byJob, job)
		fs.histories.Forget(job)
	}
	if time.Since(fs.pruned) >= pruneEvery {
		fs.pruned = time.Now()
		for _, f := range fs.byJob {
			f.prune()
		}
	}
}

func (fs *feeds) logEvent(job string, event *pb.Event) {
	level := zap.InfoLevel
	switch event.Kind.(type) {
	case *pb.Event_Progress, *pb.Event_Eval:
		level = zap.DebugLevel
	case *pb.Event_Warning, *pb.Event_Failed:
		level = zap.WarnLevel
	}
	if entry := fs.term.log.Check(level, event.Name()); entry != nil {
		entry.Write(zap.String("job", job), zap.Any("event", pb.Plain(event.Body())))
	}
}

func (f *feed) restart() {
	f.id, f.sightings = rand.Text(), nil
}

func (f *feed) add(event *pb.Event) {
	f.next++
	f.sightings = append(f.sightings[max(0, len(f.sightings)-feedLength+1):], &pb.Sighting{Feed: f.id, Sequence: f.next, Event: event})
	f.counts.Add(event)
	close(f.grown)
	f.grown = make(chan struct{})
}

func age(s *pb.Sighting) time.Duration { return time.Since(s.Event.Time.AsTime()) }

func ends(event *pb.Event) bool { return event.GetDone() != nil || event.GetFailed() != nil }

func (f *feed) prune() {
	if len(f.sightings) <= 1 {
		return
	}
	if last := f.sightings[len(f.sightings)-1]; age(last) > restingFeed && (ends(last.Event) || last.Event.GetWaiting() != nil) {
		f.sightings = []*pb.Sighting{last}
		return
	}
	recent := sort.Search(len(f.sightings), func(i int) bool { return age(f.sightings[i]) <= recentEvents })
	old := slices.DeleteFunc(slices.Clone(f.sightings[:recent]), func(s *pb.Sighting) bool { return s.Event.GetProgress() != nil })
	f.sightings = slices.Concat(old[max(0, len(old)-oldEvents):], f.sightings[recent:])
}

// after returns what a watcher has yet to see.
func (f *feed) after(id string, sequence int64) []*pb.Sighting {
	if id != f.id {
		return slices.DeleteFunc(slices.Clone(f.sightings), func(s *pb.Sighting) bool {
			return s.Event.GetProgress() != nil && age(s) > staleProgress
		})
	}
	return f.sightings[sort.Search(len(f.sightings), func(i int) bool { return f.sightings[i].Sequence > sequence }):]
}

// Watch implements pb.CoordinatorServer.
func (s *server) Watch(request *pb.WatchRequest, stream pb.Coordinator_WatchServer) error {
	t, err := s.leading()
	if err != nil {
		return err
	}
	id, sequence := request.Feed, request.Sequence
	for {
		var unseen []*pb.Sighting
		var grown <-chan struct{}
		err := t.read(func(m *machine.Machine) error {
			if err := m.Has(request.Job); err != nil {
				return err
			}
			f := t.feeds.of(request.Job)
			unseen, grown = f.after(id, sequence), f.grown
			id, sequence = f.id, f.next
			return nil
		})
		if err != nil {
			return err
		}
		for _, sighting := range unseen {
			if err := stream.Send(sighting); err != nil || ends(sighting.Event) {
				return err
			}
		}
		select {
		case <-grown:
		case <-t.ctx.Done():
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}
