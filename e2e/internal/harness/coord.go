package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/cli"
	"github.com/lockstep/lockstep/internal/drive"
)

// RoleVariable makes the test binary play coord.
const RoleVariable = "E2E_CHILD"

// PaceVariable is how long a step of a test's own optimizer sleeps, so that a job can last without using a core.
const PaceVariable = "E2E_PACE"

// Root is the repository, as seen from a test package.
const Root = "../.."

// Main is the TestMain of a package that calls Coord.
func Main(m *testing.M) {
	if os.Getenv(RoleVariable) != "" {
		cli.Main()
	}
	m.Run()
}

// NewShell returns a shell in the repository, with a cache of its own.
func NewShell(t *testing.T) Shell {
	return Shell{T: t, Dir: Root, Env: []string{"LOCKSTEP_CACHE=" + t.TempDir()}, Job: []string{filepath.Join("examples", "digits.yaml")}}
}

// Coord starts the `coord` command.
func (s Shell) Coord(args ...string) *Process {
	s.T.Helper()
	self, err := os.Executable()
	Check(s.T, err)
	return s.With(RoleVariable + "=1").Start(append([]string{self}, args...)...)
}

func (s Shell) lasting(steps int64, args ...string) *Process {
	s.T.Helper()
	return s.Coord(slices.Concat(args, s.Job, []string{"--json", "--set", "epochs=null", "--set", fmt.Sprint("steps=", steps)})...)
}

// SubmitEndless follows a job that lasts until Finish, so that no fault can come too late.
func (s Shell) SubmitEndless() *Process {
	s.T.Helper()
	return s.lasting(1e9, "submit", "--wait")
}

// Status is where the endless job stands.
type Status struct {
	State      string
	Step       int64
	Generation int64
	Workers    []drive.Seat
	Checkpoint drive.Event
}

// Status asks the leader.
func (s Shell) Status() (status Status) {
	s.T.Helper()
	s.Coord("status", "digits", "--json").Decode(&status)
	return status
}

// Finish gives the endless job an end, and holds the result to that of `coord run --workers 1`.
func (s Shell) Finish() {
	s.T.Helper()
	var paused Status
	s.Coord("pause", "digits", "--json").Decode(&paused)
	if paused.State != "paused" {
		s.T.Fatalf("pause gave %+v", paused)
	}
	steps := paused.Checkpoint.Step + 10
	got := s.lasting(steps, "submit", "--wait").Exits(0).Await("done")
	if got.StepsRun-got.Redone != 10 {
		s.T.Errorf("after a pause at step %d the job gave %+v", paused.Checkpoint.Step, got)
	}
	want := s.With(PaceVariable+"=0").lasting(steps, "run", "--workers", "1", "--threads", "1", "--dir", s.T.TempDir()).Exits(0).Await("done")
	if got.Step != steps || got.Digest != want.Digest {
		s.T.Fatalf("step %d has digest %q, but one worker gives %q at step %d", got.Step, got.Digest, want.Digest, want.Step)
	}
	s.T.Logf("step %d has digest %s, as on one worker", steps, got.Digest)
}
