package coordinator

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// fenced is a leadership whose every write has the same outcome.
type fenced struct {
	Leadership
	err error
}

func (f fenced) Commit(context.Context, map[string][]byte) error { return f.err }

// A leader that thaws may sweep before it notices, and its successor may since have begun the job anew.
func TestOnlyALeaderThatStillLeadsDeletesOldCheckpoints(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for wantLeft, refusal := range []error{nil, errors.New("the lease has lapsed")} {
		store, err := checkpoint.OpenStore(t.Context(), t.TempDir())
		must(err)
		must(store.Put(t.Context(), "a/"+checkpoint.Key(4, "beef"), strings.NewReader("older")))
		m, err := machine.New(machine.Config{}, nil)
		must(err)
		_, err = m.Apply(machine.Submitted{
			Request: &pb.SubmitRequest{Ticket: "t"}, Spec: &job.Spec{Steps: 100, Name: "a"},
			Folder: "a/", Found: job.Saved{Checkpoints: []job.SavedCheckpoint{{Step: 20, Digest: "f00d"}}},
		})
		must(err)
		leader := &term{leadership: fenced{err: refusal}, mu: make(slowLock, 1), machine: m}
		leader.ctx, leader.end = context.WithCancelCause(t.Context())

		must((&sweeper{claims: newClaims(), term: leader, store: store}).sweep("a"))
		if left, err := store.List(t.Context(), "a/"); err != nil || len(left) != wantLeft {
			t.Errorf("when etcd answers %v, the store is left with %v (%v)", refusal, left, err)
		}
	}
}
