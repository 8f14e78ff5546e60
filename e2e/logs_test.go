package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// wantJSONLog checks the form of every line, and that the messages are among them.
func wantJSONLog(t *testing.T, log string, messages ...string) {
	t.Helper()
	var said strings.Builder
	for line := range strings.Lines(log) {
		var entry struct {
			Time       time.Time
			Level, Msg string
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time.IsZero() || entry.Level == "" {
			t.Fatalf("%q is no JSON entry: %v", line, err)
		}
		said.WriteString("\n" + entry.Msg)
	}
	harness.WantPhrases(t, said.String(), messages...)
}

func TestLogsCanBeJSON(t *testing.T) {
	c := newCluster(t, 1)
	serve, worker := c.serve(0, "--log-format", "json"), c.worker("--log-format", "json")
	c.coord("submit", digits, sets("steps=5"), "--wait")
	worker.Send(syscall.SIGTERM)
	wantJSONLog(t, worker.Exits(0).Stderr(), "\njoined")
	serve.Send(syscall.SIGTERM)
	wantJSONLog(t, serve.Exits(0).Stderr(), "\nleading", "\nring", "\ndone")

	wantJSONLog(t, c.with("LOCKSTEP_TOKEN=", "LOCKSTEP_LOG_FORMAT=json").start("worker").Exits(2).Stderr(), "LOCKSTEP_TOKEN")
	c.start("worker", "--log-format", "xml").Exits(2, "text or json")

	c.coord("run", digits, sets("steps=5"), "--dir", "d", "--log-format", "json")
	wantJSONLog(t, contents(t, c.path("d"))[c.path("d", "log")], "\nleading", "\njoined")
}
