package coordinator

import (
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

func TestAFeedShrinksAsItAges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := (&feeds{byJob: map[string]*feed{}}).of("job")
		for range 1000 {
			time.Sleep(time.Second)
			f.add(&pb.Event{Time: timestamppb.Now(), Kind: &pb.Event_Progress{Progress: &pb.ProgressEvent{}}})
			f.add(&pb.Event{Time: timestamppb.Now(), Kind: &pb.Event_Eval{Eval: &pb.Evaluation{}}})
		}
		held := f.after(f.id, 0)
		f.prune()
		if len(f.sightings) != oldEvents+2*61 || len(held) != 2000 || held[1999].Sequence != 2000 {
			t.Errorf("the feed keeps %d events, and a watcher's part of it has changed to %d", len(f.sightings), len(held))
		}
		// Sequence 1801 was progress, which has gone.
		if unseen := f.after(f.id, 1800); unseen[0].Sequence != 1802 {
			t.Errorf("a slow watcher goes on at %d", unseen[0].Sequence)
		}

		f.add(&pb.Event{Time: timestamppb.Now(), Kind: &pb.Event_Done{Done: &pb.Result{}}})
		time.Sleep(restingFeed + time.Second)
		f.prune()
		if left := f.after("", 0); len(left) != 1 || left[0].Event.GetDone() == nil {
			t.Errorf("an ended job keeps %d events", len(left))
		}
	})
}
