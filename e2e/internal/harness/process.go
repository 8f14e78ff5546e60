// Package harness is what the end-to-end tests share:
// processes that end with their test, and machines made of network namespaces.
package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/drive"
)

// Deadline is what any one wait may take, even the build of an image. Nothing is timed: reaching it means a hang.
const Deadline = 3 * time.Minute

// Shell starts commands with some variables, and none of the user's LOCKSTEP_ or COMPOSE_ ones.
type Shell struct {
	T   *testing.T
	Dir string
	Env []string
	// Prefix goes before each command.
	Prefix []string
	// Job is the file, and any --set, of the endless job. Its name must be digits.
	Job []string
}

// With returns the shell with more variables.
func (s Shell) With(variables ...string) Shell {
	s.Env = slices.Concat(s.Env, variables)
	return s
}

// Process is a command that ends with its test.
type Process struct {
	*drive.Process
	t    *testing.T
	args []string
}

// Start starts a command.
func (s Shell) Start(words ...string) *Process {
	s.T.Helper()
	words = slices.Concat(s.Prefix, words)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = s.Dir, append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "LOCKSTEP_") || strings.HasPrefix(entry, "COMPOSE_")
	}), s.Env...)
	started, err := drive.Start(cmd)
	Check(s.T, err)
	p := &Process{Process: started, t: s.T, args: words}
	s.T.Cleanup(func() {
		p.End()
		if strings.Contains(p.Stderr(), "DATA RACE") {
			s.T.Error("a process had a data race")
		}
		if s.T.Failed() && p.Stdout()+p.Stderr() != "" {
			s.T.Logf("%q\n%s\n%s", words, tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

func tail(text string) string { return text[max(0, len(text)-6000):] }

// Run runs a command to its end, which must be a success, and returns its output.
func (s Shell) Run(words ...string) string {
	s.T.Helper()
	return strings.TrimSpace(s.Start(words...).Exits(0).Stdout())
}

// Exits waits for the status, and for stderr to have said each of the phrases.
func (p *Process) Exits(status int, phrases ...string) *Process {
	p.t.Helper()
	// Not the test's context, which has ended by the time of a clean-up.
	ctx, cancel := context.WithTimeout(context.Background(), Deadline)
	defer cancel()
	got, err := p.Wait(ctx)
	Check(p.t, err)
	if got != status {
		p.t.Fatalf("%q exited %d, want %d", p.args, got, status)
	}
	WantPhrases(p.t, p.Stderr(), phrases...)
	return p
}

// Await is drive.Process.Await within the deadline.
func (p *Process) Await(kind string, conditions ...func(drive.Event) bool) drive.Event {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), Deadline)
	defer cancel()
	event, err := p.Process.Await(ctx, kind, conditions...)
	Check(p.t, err)
	return event
}

// Trains waits for a ring of so many workers, which every condition accepts, to finish a step. It returns that ring.
func (p *Process) Trains(workers int, conditions ...func(drive.Event) bool) drive.Event {
	p.t.Helper()
	for limit := time.Now().Add(Deadline); time.Now().Before(limit); {
		generation := p.Await("progress").Generation
		for _, ring := range p.Events("ring") {
			refuses := func(accepts func(drive.Event) bool) bool { return !accepts(ring) }
			if ring.Generation == generation && len(ring.Workers) == workers && !slices.ContainsFunc(conditions, refuses) {
				return ring
			}
		}
	}
	p.t.Fatalf("the awaited ring of %d has not trained", workers)
	return drive.Event{}
}

// Logs waits for stderr to have said a phrase so many times.
func (p *Process) Logs(phrase string, times int) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%q in the log %d times", phrase, times), func() bool { return strings.Count(p.Stderr(), phrase) >= times })
}

// Send signals the process.
func (p *Process) Send(signal os.Signal) {
	p.t.Helper()
	Check(p.t, p.Signal(signal))
}

// Decode reads the output of a command that succeeds.
func (p *Process) Decode(into any) {
	p.t.Helper()
	Check(p.t, json.Unmarshal([]byte(p.Exits(0).Stdout()), into))
}

// Check ends the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WantPhrases ends the test unless the text has them all.
func WantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Fatalf("want %q in: %s", phrase, text)
		}
	}
}

// Eventually waits until a condition holds.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(Deadline); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}
