package e2e

import (
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// onTerminal returns all that a coord command shows on a terminal.
func (s shell) onTerminal(status int, args ...any) string {
	s.T.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	harness.Check(s.T, err)
	defer func() { _ = screen.Close() }()
	harness.Check(s.T, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	harness.Check(s.T, err)
	p := s.start("sh", append([]any{"-c", `exec coord "$@" >"$0" 2>&1`, fmt.Sprint("/dev/pts/", number)}, args...)...)
	shown, _ := io.ReadAll(screen) // the end is an error
	p.Exits(status)
	return strings.ReplaceAll(string(shown), "\r\n", "\n")
}

func TestClassLabelsStayText(t *testing.T) {
	sh := newShell(t)
	// In the order of the classes. The last is rare, which earns a warning.
	labels := []string{"\x1b]0;title\a\x1b[2J", "../../planted", "=1+1", `a,"b"`, "\u009b2J"}
	var table strings.Builder
	rows := [][]string{{"x", "y"}, {"9", labels[4]}}
	for i := range 200 {
		rows = append(rows, []string{fmt.Sprint(i % 4), labels[i%4]})
	}
	harness.Check(t, csv.NewWriter(&table).WriteAll(rows))
	sh.write("rows.csv", table.String())
	sh.write("new.csv", "x,y\n0,\x1b[2Jnew\n1,\n2,\n3,\n")
	sh.write("job.yaml", "data: {train: {table: rows.csv, label: y}}\nmodel: {name: boost}\nsteps: 10\n")
	sh.coord("run", "job.yaml", "--dir", "d")
	const model = "d/model.safetensors"

	for _, c := range []struct {
		status int
		args   []string
	}{
		{0, []string{"check", "job.yaml"}},
		{0, []string{"check", "job.yaml", "--json"}},
		{2, []string{"check", "job.yaml", "--set", "model.class_weight={absent: 2}"}},
		{0, []string{"evaluate", model, "rows.csv"}},
		{0, []string{"evaluate", model, "rows.csv", "--json"}},
		{2, []string{"evaluate", model, "new.csv"}},
		{0, []string{"predict", model, "new.csv"}},
	} {
		shown := sh.onTerminal(c.status, c.args)
		if !strings.Contains(shown, "[2J") || strings.ContainsFunc(shown, func(r rune) bool { return unicode.IsControl(r) && r != '\n' }) {
			t.Errorf("%q must show a label, and no control character: %q", c.args, shown)
		}
	}

	// A file gets each label whole, in one cell, and none as a formula.
	got, err := csv.NewReader(strings.NewReader(sh.coord("predict", model, "new.csv").Stdout())).ReadAll()
	harness.Check(t, err)
	header := []string{"prediction"}
	for _, label := range labels {
		header = append(header, "p_"+label)
	}
	if !slices.Equal(got[0], header) || got[1][0] != labels[0] || got[3][0] != "'=1+1" || got[4][0] != labels[3] {
		t.Errorf("the predictions are %q", got)
	}
}
