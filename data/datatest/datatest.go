// Package datatest checks that a registered source keeps Lockstep's promise. Its author writes one line:
//
//	func TestRatings(t *testing.T) { datatest.Run(t, "{ratings: {users: 50}, categorical: [user]}") }
package datatest

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/checklist"
	"github.com/lockstep/lockstep/internal/option"
)

// patience is how long a source may take to stop.
var patience = 10 * time.Second

// Run checks a source, written as under data.train in a job file. Its rows must make a table that can be read,
// and be the same whatever the number of threads, earlier calls and calls under way. It must stop when its
// context ends. Run changes GOMAXPROCS, so it must not run in parallel with other tests.
func Run(t *testing.T, source string) {
	t.Helper()
	s, err := newSubject(t, source)
	if err != nil {
		t.Fatal(err)
	}
	checks.Run(t, s)
}

var checks = checklist.List[subject]{
	checklist.New("Repeats", repeats),
	checklist.New("SameRowsOnAnyThreads", sameRowsOnAnyThreads),
	checklist.New("StopsWhenTold", stopsWhenTold),
}

// subject is the source under test.
type subject struct {
	spec  data.Spec
	cache *data.Cache
}

func newSubject(t *testing.T, source string) (s subject, err error) {
	var plain any
	if err := yaml.Unmarshal([]byte(source), &plain); err != nil {
		return s, err
	}
	if err := option.Decode(plain, &s.spec.Train); err != nil {
		return s, err
	}
	s.spec.Train.Label = "" // read as an input, it is compared too
	s.cache, err = data.OpenCache(t.TempDir())
	return s, err
}

func (s subject) prepare(ctx context.Context) (id string, err error) {
	return s.cache.Prepare(ctx, s.spec, data.Unsupervised)
}

// compare returns an error unless the source gives the rows with that id.
func (s subject) compare(want, mistake string) error {
	got, err := s.prepare(context.Background())
	if err == nil && got != want {
		return errors.New(mistake)
	}
	return err
}

func repeats(s subject) error {
	want, err := s.prepare(context.Background())
	for i := 0; i < 3 && err == nil; i++ {
		err = s.compare(want, "another call gives other rows, so no run could resume: fix their order, and use no clock, map order or unseeded random number")
	}
	return err
}

func sameRowsOnAnyThreads(s subject) error {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	want, err := s.prepare(context.Background())
	if err != nil {
		return err
	}
	runtime.GOMAXPROCS(3)
	var calls sync.WaitGroup
	errs := make([]error, 2)
	for i := range errs {
		calls.Go(func() {
			errs[i] = s.compare(want, "two calls at once, on more threads, give other rows: share nothing between calls")
		})
	}
	calls.Wait()
	return errors.Join(errs...)
}

func stopsWhenTold(s subject) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	stopped := make(chan struct{})
	go func() {
		_, _ = s.prepare(ctx)
		close(stopped)
	}()
	select {
	case <-stopped:
		return nil
	case <-time.After(patience):
		return fmt.Errorf("it goes on %s after its context has ended: return the error of Row", patience)
	}
}
