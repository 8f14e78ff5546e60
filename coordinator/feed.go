package coordinator

import (
	"crypto/rand"
	"slices"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// feedLength is how many of a job's events are kept. A watcher that falls further behind misses some.
	feedLength = 4096
	// staleProgress is the age past which progress is of no interest to a watcher who has just come.
	staleProgress = 2 * time.Second
)

// feed is the recent events of one submission. Watchers read it at their own
// pace, so a slow one holds up nothing. The term's lock guards it.
type feed struct {
	id        string
	sightings []*pb.Sighting
	next      int64
	// grown is closed, and replaced, on each change.
	grown chan struct{}
}

// feeds holds the feed of each job for one term.
type feeds struct {
	log   *zap.Logger
	byJob map[string]*feed
}

func (*server) newFeeds(t *term) *feeds { return &feeds{log: t.log, byJob: map[string]*feed{}} }

func (fs *feeds) of(job string) *feed {
	if fs.byJob[job] == nil {
		fs.byJob[job] = &feed{id: rand.Text(), grown: make(chan struct{})}
	}
	return fs.byJob[job]
}

// publish passes on the events among the effects.
func (fs *feeds) publish(effects machine.Effects) {
	for _, job := range effects.Begun {
		fs.of(job).restart()
	}
	for _, e := range effects.Events {
		event := &pb.Event{Time: timestamppb.Now(), Kind: e.Event.Kind}
		fs.logEvent(e.Job, event)
		fs.of(e.Job).add(event)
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
	if entry := fs.log.Check(level, event.Name()); entry != nil {
		entry.Write(zap.String("job", job), zap.Any("event", pb.Plain(event.Body())))
	}
}

func (f *feed) restart() {
	f.id, f.sightings = rand.Text(), nil
}

func (f *feed) add(event *pb.Event) {
	f.next++
	f.sightings = append(f.sightings[max(0, len(f.sightings)-feedLength+1):], &pb.Sighting{Feed: f.id, Sequence: f.next, Event: event})
	close(f.grown)
	f.grown = make(chan struct{})
}

// after returns what a watcher has yet to see.
func (f *feed) after(id string, sequence int64) []*pb.Sighting {
	if id != f.id {
		return slices.DeleteFunc(slices.Clone(f.sightings), func(s *pb.Sighting) bool {
			return s.Event.GetProgress() != nil && time.Since(s.Event.Time.AsTime()) > staleProgress
		})
	}
	unseen := min(max(0, f.next-sequence), int64(len(f.sightings)))
	return f.sightings[int64(len(f.sightings))-unseen:]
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
			if err := stream.Send(sighting); err != nil {
				return err
			}
			if sighting.Event.GetDone() != nil || sighting.Event.GetFailed() != nil {
				return nil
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
