package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// environment is added to that of every process.
var environment []string

// digits is the quickstart's job.
var digits = example("digits.yaml")

// endless makes a job last until it is stopped, at a gentle pace.
var endless = sets("optimizer={name: scripted}", "epochs=null", "steps=1000000000")

func example(name string) string {
	path, _ := filepath.Abs(filepath.Join("..", "examples", name))
	return path
}

func sets(settings ...string) (args []string) {
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return args
}

// shell starts commands in a folder of the test's own.
type shell struct{ harness.Shell }

type process = harness.Process

// newShell also lets the test run beside others.
func newShell(t *testing.T) shell {
	t.Parallel()
	return shell{harness.Shell{T: t, Dir: t.TempDir(), Env: environment, Job: append([]string{digits}, endless...)}.With(harness.PaceVariable + "=2ms")}
}

func (s shell) with(variables ...string) shell { return shell{s.With(variables...)} }

func (s shell) path(names ...string) string {
	return filepath.Join(append([]string{s.Dir}, names...)...)
}

func (s shell) write(name, content string) {
	s.T.Helper()
	harness.Check(s.T, os.WriteFile(s.path(name), []byte(content), 0o644))
}

// start runs a program of bin or PATH. An argument may be a list.
func (s shell) start(program string, args ...any) *process {
	s.T.Helper()
	var words []string
	for _, arg := range args {
		if list, ok := arg.([]string); ok {
			words = append(words, list...)
		} else {
			words = append(words, fmt.Sprint(arg))
		}
	}
	if _, err := os.Stat(filepath.Join(bin, program)); err == nil {
		program = filepath.Join(bin, program)
	}
	return s.Start(append([]string{program}, words...)...)
}

// coord runs a command to its end, which must be a success.
func (s shell) coord(args ...any) *process {
	s.T.Helper()
	return s.start("coord", args...).Exits(0)
}

// train is `coord run` to the end, in a folder of its own and at full speed. It returns the done event.
func (s shell) train(job string, args ...any) drive.Event {
	s.T.Helper()
	return s.with(harness.PaceVariable + "=0").coord(append([]any{"run", job, "--json", "--dir", s.T.TempDir()}, args...)...).Await("done")
}

// wantUndisturbed holds the state that an event names to that of a one-worker run of the job.
func (s shell) wantUndisturbed(got drive.Event, job string, settings []string) {
	s.T.Helper()
	want := s.train(job, settings, sets("epochs=null", fmt.Sprint("steps=", got.Step)), "--workers", 1)
	if got.Digest != want.Digest || got.Step != want.Step {
		s.T.Fatalf("step %d has digest %q, but an undisturbed run has %s at step %d", got.Step, got.Digest, want.Digest, want.Step)
	}
}

// interrupt is Ctrl-C to `coord run`. It returns the checkpoint that this gave.
func (s shell) interrupt(p *process) drive.Event {
	s.T.Helper()
	p.Send(syscall.SIGINT)
	saved := p.Exits(130, "resumes").Events("checkpoint")
	if len(saved) == 0 {
		s.T.Fatal("Ctrl-C gave no checkpoint")
	}
	return saved[len(saved)-1]
}

func because(reason string) func(drive.Event) bool {
	return func(e drive.Event) bool { return strings.Contains(e.Reason, reason) }
}

func seats(id string) func(drive.Event) bool {
	return func(e drive.Event) bool {
		return slices.ContainsFunc(e.Workers, func(s drive.Seat) bool { return s.ID == id })
	}
}

// wantGone waits for the workers of every ring of a run to end.
func wantGone(t *testing.T, run *process) {
	t.Helper()
	for _, ring := range run.Events("ring") {
		for _, seat := range ring.Workers {
			harness.Eventually(t, fmt.Sprint("the end of worker ", seat.PID), func() bool {
				// Where nothing reaps orphans, a dead one stays a zombie.
				stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", seat.PID))
				return syscall.Kill(seat.PID, 0) != nil || strings.Contains(string(stat), ") Z ")
			})
		}
	}
}
