package rpc

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/trust"
)

// overdue is a context whose deadline has passed, and whose timer is late.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now(), true }

func TestACallThatFailsPastItsDeadlineGivesTheContextsCause(t *testing.T) {
	key, err := trust.NewKey("a token for this test")
	if err != nil {
		t.Fatal(err)
	}
	cause := errors.New("timed out")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, cause)
	defer cancel()
	// With no address to ask, the call fails at once.
	if err := (&Cluster{key: key}).Call(overdue{ctx}, 0, nil); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}
