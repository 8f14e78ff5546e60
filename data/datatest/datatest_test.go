package datatest

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep/lockstep/data"
)

// flawed is a source with one of the mistakes that an author might make.
type flawed struct {
	Flaw string `json:"flaw"`
}

var (
	calls    atomic.Int64
	released chan struct{}
)

func init() { data.Register("flawed", flawed{}) }

func (f flawed) Provide(_ context.Context, to *data.Writer) error {
	to.Columns("x", "y")
	y := 0
	switch f.Flaw {
	case "counts its calls":
		y = int(calls.Add(1))
	case "counts the threads":
		y = runtime.GOMAXPROCS(0)
	case "waits regardless":
		<-released
	}
	for x := range 5 {
		if err := to.Row(x, y); err != nil {
			return err
		}
	}
	return nil
}

func TestASoundSourcePasses(t *testing.T) { Run(t, "{flawed: {}, label: y}") }

func TestEachCheckFindsItsFlaw(t *testing.T) {
	defer func(usual time.Duration) { patience = usual }(patience)
	patience, released = 10*time.Millisecond, make(chan struct{})
	defer close(released)
	flaws := map[string]string{"Repeats": "counts its calls", "SameRowsOnAnyThreads": "counts the threads", "StopsWhenTold": "waits regardless"}
	for _, check := range checks {
		s, err := newSubject(t, "{label: y, flawed: {flaw: "+flaws[check.Name]+"}}")
		if err != nil {
			t.Fatal(err)
		}
		if check.On(s) == nil {
			t.Errorf("%s passes a source that %s", check.Name, flaws[check.Name])
		}
	}
}
