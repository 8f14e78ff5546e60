package history

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// leader is a keeper of one job, in a folder that a test can take away.
type leader struct {
	*Keeper
	t       *testing.T
	dir     string
	deposed atomic.Bool
	stop    func()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func lead(t *testing.T, dir string, events ...*pb.Event) *leader {
	store, err := checkpoint.OpenStore(t.Context(), dir)
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	l := &leader{t: t, dir: dir}
	l.Keeper = NewKeeper(ctx, store, func(context.Context) error {
		if l.deposed.Load() {
			return errors.New("deposed")
		}
		return nil
	}, zap.NewNop())
	l.stop = func() {
		cancel()
		_ = l.Close(context.Background())
	}
	t.Cleanup(l.stop)
	l.add(events...)
	return l
}

func (l *leader) add(events ...*pb.Event) {
	for _, event := range events {
		l.Add("job", "job/", event)
	}
}

func (l *leader) wantStored(steps string) *History {
	l.t.Helper()
	time.Sleep(3 * saveEvery)
	synctest.Wait()
	h, err := Load(l.t.Context(), l.store, "job/")
	if check(l.t, err); fmt.Sprint(stepsOf(h.Curve)) != steps {
		l.t.Fatalf("the store holds steps %v, want %s", stepsOf(h.Curve), steps)
	}
	return h
}

func afterFirstLeader(t *testing.T, test func(t *testing.T, dir string)) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		lead(t, dir, ring(1, 0, "start"), points(1, 2, 3)).stop()
		test(t, dir)
	})
}

func TestANewLeaderOutlastsAStoreThatIsDown(t *testing.T) {
	afterFirstLeader(t, func(t *testing.T, dir string) {
		folder := filepath.Join(dir, "job")
		check(t, os.Rename(folder, folder+".away"))
		check(t, os.Symlink(folder, folder)) // a loop
		l := lead(t, dir, ring(1, 0, "start"), points(4))
		time.Sleep(2 * idleLimit)
		if h, err := l.Read(t.Context(), "job", "job/"); err == nil {
			t.Fatalf("a part of the history passed for the whole: %+v", h)
		}
		l.add(points(5))
		check(t, os.Remove(folder))
		check(t, os.Rename(folder+".away", folder))
		l.wantStored("[1 2 3 4 5]")

		time.Sleep(2 * idleLimit)
		if synctest.Wait(); len(l.byFolder) != 0 {
			t.Error("an idle history stays in memory")
		}
	})
}

func TestASubmissionResumesOrStartsAnew(t *testing.T) {
	afterFirstLeader(t, func(t *testing.T, dir string) {
		l := lead(t, dir)
		l.Begin("job", "job/", true)
		l.add(ring(1, 2, "resume"), points(4))
		if h := l.wantStored("[1 2 4]"); h.Curve[2].Seconds != 3 {
			t.Errorf("the seconds do not go on from the earlier submission's: %+v", h.Curve)
		}
		l.Begin("job", "job/", false)
		if h := l.wantStored("[]"); len(h.Timeline) != 0 {
			t.Errorf("a fresh job has the timeline %+v", h.Timeline)
		}
	})
}

func TestNothingIsWrittenForADeletedJobOrByADeposedLeader(t *testing.T) {
	afterFirstLeader(t, func(t *testing.T, dir string) {
		l := lead(t, dir, points(4))
		l.Forget("job")
		l.wantStored("[1 2 3]")
		l.deposed.Store(true)
		l.add(points(5))
		l.wantStored("[1 2 3]")
		l.stop()
		l.wantStored("[1 2 3]")
	})
}

func TestADamagedFileIsReplacedAndANewerOneIsLeftAlone(t *testing.T) {
	afterFirstLeader(t, func(t *testing.T, dir string) {
		path := filepath.Join(dir, "job", FileName)
		check(t, os.Truncate(path, 40))
		lead(t, dir, points(4)).wantStored("[4]")

		const newer = `{"curve": "of another shape", "format": 2}`
		check(t, os.WriteFile(path, []byte(newer), 0o644))
		l := lead(t, dir, points(5))
		_, err := l.Read(t.Context(), "job", "job/")
		l.stop()
		if file, _ := os.ReadFile(path); !errors.Is(err, errNewer) || string(file) != newer {
			t.Errorf("reading gave %v, and the file is now %s", err, file)
		}
	})
}
