// Package checklist runs the checks of a conformance suite. A check returns an
// error in place of failing a test, so that a test can prove that it finds a flaw.
package checklist

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"
)

// Check is one property of a subject.
type Check[Subject any] struct {
	Name string
	run  func(Subject) error
}

// New names a check. It may also fail by panicking with an error.
func New[Subject any](name string, run func(Subject) error) Check[Subject] {
	return Check[Subject]{name, run}
}

// On returns how the subject fails the check, or nil.
func (c Check[Subject]) On(s Subject) (err error) {
	defer func() {
		cause := recover()
		_, crashed := cause.(runtime.Error)
		if failure, ok := cause.(error); ok && !crashed {
			err = failure
		} else if cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return c.run(s)
}

// List is the checks of a suite.
type List[Subject any] []Check[Subject]

// Run runs each check as a subtest.
func (l List[Subject]) Run(t *testing.T, s Subject) {
	t.Helper()
	for _, check := range l {
		t.Run(check.Name, func(t *testing.T) {
			if err := check.On(s); err != nil {
				t.Error(err)
			}
		})
	}
}
