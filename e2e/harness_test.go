package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/internal/drive"
)

// deadline is what any one wait may take. Nothing is timed: reaching it means a hang.
const deadline = 60 * time.Second

// environment is that of every process.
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

// shell starts commands in one folder, with some variables.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

// newShell also lets the test run beside others.
func newShell(t *testing.T) shell {
	t.Parallel()
	return shell{t: t, dir: t.TempDir(), env: []string{paceVariable + "=2ms"}}
}

func (s shell) with(variables ...string) shell {
	s.env = slices.Concat(s.env, variables)
	return s
}

func (s shell) path(names ...string) string {
	return filepath.Join(append([]string{s.dir}, names...)...)
}

func (s shell) write(name, content string) {
	s.t.Helper()
	check(s.t, os.WriteFile(s.path(name), []byte(content), 0o644))
}

// process is a command that ends with its test.
type process struct {
	*drive.Process
	t    *testing.T
	args []string
}

// start runs a program of bin or PATH. An argument may be a list.
func (s shell) start(program string, args ...any) *process {
	s.t.Helper()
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
	cmd := exec.Command(program, words...)
	cmd.Dir, cmd.Env = s.dir, slices.Concat(environment, s.env)
	started, err := drive.Start(cmd)
	check(s.t, err)
	p := &process{Process: started, t: s.t, args: cmd.Args}
	s.t.Cleanup(func() {
		p.End()
		if strings.Contains(p.Stderr(), "DATA RACE") {
			s.t.Error("a process had a data race")
		}
		if s.t.Failed() {
			s.t.Logf("%q\n%s\n%s", p.args, tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

func tail(text string) string { return text[max(0, len(text)-6000):] }

// coord runs a command to its end, which must be a success.
func (s shell) coord(args ...any) *process {
	s.t.Helper()
	return s.start("coord", args...).exits(0)
}

// train is `coord run` to the end, in a folder of its own and at full speed. It returns the done event.
func (s shell) train(job string, args ...any) drive.Event {
	s.t.Helper()
	return s.with(paceVariable + "=0").coord(append([]any{"run", job, "--json", "--dir", s.t.TempDir()}, args...)...).await("done")
}

// wantUndisturbed holds the state that an event names to that of a one-worker run of the job.
func (s shell) wantUndisturbed(got drive.Event, job string, settings []string) {
	s.t.Helper()
	want := s.train(job, settings, sets("epochs=null", fmt.Sprint("steps=", got.Step)), "--workers", 1)
	if got.Digest != want.Digest || got.Step != want.Step {
		s.t.Fatalf("step %d has digest %q, but an undisturbed run has %s at step %d", got.Step, got.Digest, want.Digest, want.Step)
	}
}

func (p *process) await(kind string, conditions ...func(drive.Event) bool) drive.Event {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), deadline)
	defer cancel()
	event, err := p.Await(ctx, kind, conditions...)
	check(p.t, err)
	return event
}

// trains waits for a ring of so many workers to finish a step, and returns that ring.
func (p *process) trains(workers int) drive.Event {
	p.t.Helper()
	ring := p.await("ring", drive.RingOf(workers))
	p.await("progress")
	return ring
}

// exits waits for the status, and for stderr to have said each of the phrases.
func (p *process) exits(status int, phrases ...string) *process {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), deadline)
	defer cancel()
	got, err := p.Wait(ctx)
	check(p.t, err)
	if got != status {
		p.t.Fatalf("%q exited %d, want %d", p.args, got, status)
	}
	wantPhrases(p.t, p.Stderr(), phrases...)
	return p
}

// logs waits for stderr to have said a phrase so many times.
func (p *process) logs(phrase string, times int) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%q in the log %d times", phrase, times), func() bool { return strings.Count(p.Stderr(), phrase) >= times })
}

// interrupt is Ctrl-C to `coord run`. It returns the checkpoint that this gave.
func (p *process) interrupt() drive.Event {
	p.t.Helper()
	p.send(syscall.SIGINT)
	saved := p.exits(130, "resumes").Events("checkpoint")
	if len(saved) == 0 {
		p.t.Fatal("Ctrl-C gave no checkpoint")
	}
	return saved[len(saved)-1]
}

func (p *process) send(signal syscall.Signal) {
	p.t.Helper()
	check(p.t, p.Signal(signal))
}

func (p *process) decode(into any) {
	p.t.Helper()
	check(p.t, json.Unmarshal([]byte(p.Stdout()), into))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Fatalf("want %q in: %s", phrase, text)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for limit := time.Now().Add(deadline); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("still waiting for %s", what)
		}
	}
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
			eventually(t, fmt.Sprint("the end of worker ", seat.PID), func() bool {
				// Where nothing reaps orphans, a dead one stays a zombie.
				stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", seat.PID))
				return syscall.Kill(seat.PID, 0) != nil || strings.Contains(string(stat), ") Z ")
			})
		}
	}
}
