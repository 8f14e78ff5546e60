// Package optimtest checks that an optimizer keeps Lockstep's promise. Its author writes one line:
//
//	func TestLion(t *testing.T) { optimtest.Run(t, "lion", nil) }
package optimtest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/checklist"
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/optim/internal/trial"
)

// Run checks the registered optimizer with the given options, which may be nil.
// It switches SIMD levels, so it must not run in parallel with other tests.
func Run(t *testing.T, name string, options map[string]any) {
	t.Helper()
	s, err := newSubject(name, options)
	if err != nil {
		t.Fatal(err)
	}
	checks.Run(t, s)
}

var checks = checklist.List[subject]{
	checklist.New("Converges", converges),
	checklist.New("SameBitsOnAnyProcessor", sameBitsOnAnyProcessor),
	checklist.New("SameBitsAfterRestore", sameBitsAfterRestore),
	checklist.New("FailedStepLeavesNoTrace", failedStepLeavesNoTrace),
	checklist.New("SurvivesOddGradients", survivesOddGradients),
	checklist.New("AllocatesNothing", allocatesNothing),
}

const (
	smallBowl = 7
	largeBowl = 23_003 // enough for three threads
	// someSteps outlasts the special first steps that some optimizers have.
	someSteps = 12
)

// subject is the optimizer under test.
type subject struct {
	config   optim.Config
	searches bool
}

func newSubject(name string, options map[string]any) (subject, error) {
	named := map[string]any{"name": name}
	maps.Copy(named, options)
	config, err := optim.Config{Optimizer: named}.Canonical()
	searches := slices.ContainsFunc(optim.List(), func(e optim.Entry) bool { return e.Name == name && e.Searches })
	return subject{config, searches}, err
}

// run takes some steps down a bowl.
func (s subject) run(columns, threads, steps int) (*trial.Run, *trial.Function, error) {
	job, weights, bowl := trial.Bowl(columns)
	job.Threads = threads
	r, err := trial.Start(s.config, job, weights)
	if err != nil {
		return nil, nil, err
	}
	return r, bowl, r.Steps(bowl, steps)
}

// converges wants 99% of the loss gone. A default rate suits some other problem, so larger and smaller ones get a turn.
func converges(s subject) error {
	job, weights, bowl := trial.Bowl(smallBowl)
	rate, hasRate := s.config.Optimizer["lr"].(float64)
	least := math.Inf(1)
	for _, factor := range []float64{1, 10, 100, 1000, 0.1} {
		if !s.searches {
			s.config.Schedule = map[string]any{"name": "cosine"}
		}
		if hasRate {
			s.config.Optimizer = maps.Clone(s.config.Optimizer)
			s.config.Optimizer["lr"] = rate * factor
		}
		if r, bowl, err := s.run(smallBowl, 1, int(job.Steps)); err == nil {
			least = min(least, bowl.Loss(r.Weights))
		}
		if least <= bowl.Loss(weights)/100 {
			return nil
		}
	}
	return fmt.Errorf("in %d steps a convex loss fell from %.3g to only %.3g, at the best of five rates", job.Steps, bowl.Loss(weights), least)
}

func sameBitsOnAnyProcessor(s subject) error {
	columns, steps := largeBowl, 3
	if s.searches { // they use no threads, and some take no large model
		columns, steps = smallBowl, someSteps
	}
	want, _, err := s.run(columns, 1, steps)
	if err != nil {
		return err
	}
	for i, level := range kernel.Available() {
		restore := kernel.Use(level)
		got, _, err := s.run(columns, 2+i, steps)
		restore()
		if err != nil {
			return err
		}
		if got.State.Digest() != want.State.Digest() {
			return fmt.Errorf("%v on %d threads gives other bits than one thread: keep nothing outside the slots", level, 2+i)
		}
	}
	return nil
}

// sameBitsAfterRestore hands the state to a new optimizer before every step, while another run goes on beside it.
func sameBitsAfterRestore(s subject) error {
	want, _, err := s.run(smallBowl, 1, someSteps)
	if err != nil {
		return err
	}
	var saved *trial.Run
	for step := range someSteps {
		// Healing also overwrites the state of an optimizer that has been at work.
		r, bowl, err := s.run(smallBowl, 1, step%2*3)
		if err != nil {
			return err
		}
		if saved != nil {
			r.State.CopyFrom(&saved.State)
		}
		if err := r.Steps(bowl, 1); err != nil {
			return err
		}
		saved = r
	}
	if saved.State.Digest() != want.State.Digest() {
		return errors.New("a restored run gives other bits: keep nothing outside the slots")
	}
	return nil
}

func failedStepLeavesNoTrace(s subject) error {
	const steps = 4
	want, counted, err := s.run(smallBowl, 1, steps)
	if err != nil {
		return err
	}
	for call := 1; call <= counted.Calls; call++ {
		r, bowl, err := s.run(smallBowl, 1, 0)
		bowl.FailAt = call
		before := ""
		for i := 0; i < steps && err == nil; i++ {
			before = r.State.Digest()
			err = r.Steps(bowl, 1)
		}
		if !errors.Is(err, trial.ErrInjected) {
			return errors.Join(fmt.Errorf("the failure of the objective's call %d was not returned", call), err)
		}
		if r.State.Digest() != before {
			return fmt.Errorf("the state changed though the objective's call %d failed", call)
		}
		if err := r.Steps(bowl, steps-int(r.State.Step)); err != nil {
			return err
		}
		if r.State.Digest() != want.State.Digest() {
			return fmt.Errorf("the run gives other bits after the objective's call %d failed", call)
		}
	}
	return nil
}

// survivesOddGradients wants a step from any usable gradient, and a refusal that changes nothing from any other.
func survivesOddGradients(s subject) error {
	for _, element := range []float64{0, 1e-42, 1e-25, 1e17, 1e30, math.Inf(-1), math.NaN()} {
		r, bowl, err := s.run(smallBowl, 1, 0)
		if err != nil {
			return err
		}
		bowl.Value = func(gradient, _ []float64) float64 {
			gradient[1], gradient[len(gradient)-1] = element, element
			return 1
		}
		before := r.State.Digest()
		err = r.Steps(bowl, someSteps)
		if usable := math.Abs(element) < 1e19; usable && err != nil {
			return fmt.Errorf("with a gradient of %g: %w", element, err)
		} else if !usable && (!errors.Is(err, optim.ErrNonfinite) || r.State.Digest() != before) {
			return fmt.Errorf("a gradient of %g was not refused with the state unchanged", element)
		}
	}
	return nil
}

func allocatesNothing(s subject) error {
	r, bowl, err := s.run(smallBowl, 1, 1)
	if err != nil {
		return err
	}
	if n := testing.AllocsPerRun(2, func() { err = r.Steps(bowl, 1) }); n > 0 {
		return fmt.Errorf("a step allocates %g times", n)
	}
	return err
}
