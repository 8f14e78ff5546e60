//go:build compose

package compose

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

func TestUpTrainsWithNoOtherStep(t *testing.T) {
	p := newProject(t, "LOCKSTEP_SET=epochs=20")
	want := p.Coord("run", "deploy/compose/demo.yaml", "--workers", "1", "--dir", t.TempDir(), "--json").Exits(0).Await("done").Digest
	up := p.Start("docker-compose", "up")
	harness.Eventually(t, "the end of the job", func() bool {
		return strings.Contains(up.Stdout()+up.Stderr(), "submit-1 exited") || up.Signal(syscall.Signal(0)) != nil
	})
	harness.WantPhrases(t, up.Stdout(), "digest  "+want)
	p.upWithoutJob()

	// Only the coordinator is published, on loopback.
	var published []string
	for container := range strings.FieldsSeq(p.compose("ps", "--quiet")) {
		published = append(published, strings.Split(p.Run("docker", "port", container), "\n")...)
	}
	slices.Sort(published)
	if got := strings.TrimSpace(strings.Join(published, " ")); got != "7480/tcp -> 127.0.0.1:7480 7481/tcp -> 127.0.0.1:7481" {
		t.Errorf("the published ports are %q", got)
	}

	// Nothing of ours runs as root.
	containers := strings.Fields(p.compose("ps", "--quiet", "coordinator", "worker"))
	if len(containers) != 3 {
		t.Fatalf("want a coordinator and two workers, got %v", containers)
	}
	for _, container := range containers {
		for _, process := range strings.Split(p.Run("docker", "top", container, "-o", "uid,pid,comm"), "\n")[1:] {
			// The engine's own helper is root while it starts a health check.
			if fields := strings.Fields(process); fields[0] != "65532" && !strings.HasPrefix(fields[2], "runc") {
				t.Errorf("%s runs %q", container, process)
			}
		}
	}

	// The health check can fail.
	p.Start("docker", "exec", p.container("worker"), "worker", "--probe", "--listen", "127.0.0.1:7491").Exits(1, "127.0.0.1:7491")

	// The generated token lets this machine in, and no other token does.
	token := strings.Fields(p.compose("exec", "-T", "coordinator", "coord", "token"))[0]
	harness.WantPhrases(t, p.With(token).Coord("status", "--addr", "127.0.0.1").Exits(0).Stdout(), "2 workers", want)
	p.With("LOCKSTEP_TOKEN=another-token-altogether").Coord("status", "--addr", "127.0.0.1").Exits(2, "wrong token")

	// So does the dashboard's key.
	for key, want := range map[string]int{p.compose("exec", "-T", "coordinator", "coord", "token", "--dashboard-key"): http.StatusOK, "wrong": http.StatusUnauthorized} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://127.0.0.1:7481/", nil)
		harness.Check(t, err)
		request.Header.Set("Authorization", "Bearer "+key)
		response, err := http.DefaultClient.Do(request)
		harness.Check(t, err)
		harness.Check(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("the dashboard answers %s, want %d", response.Status, want)
		}
	}

	// A user's own job and data.
	own := t.TempDir()
	harness.Check(t, os.Chmod(own, 0o755))
	rows := "x,y\n"
	for x := range 64 {
		rows += fmt.Sprintf("%d,%t\n", x, x > 31)
	}
	harness.Check(t, os.WriteFile(filepath.Join(own, "rows.csv"), []byte(rows), 0o644))
	job := "{name: own, data: {train: {table: rows.csv, label: y}}, model: {layers: [{dense: 2}]}, optimizer: {name: adam}, batch: 16, epochs: 1}"
	harness.Check(t, os.WriteFile(filepath.Join(own, "own.yaml"), []byte(job), 0o644))
	harness.WantPhrases(t, p.compose("run", "--rm", "-v", own+":/jobs:ro", "submit", "coord", "submit", "/jobs/own.yaml", "--wait"), "digest")

	// The volumes keep the result.
	p.compose("down")
	harness.WantPhrases(t, p.compose("run", "--rm", "submit"), want)
}

func TestABuildArgumentSelectsAPlugIn(t *testing.T) {
	const job = "examples/lion/digits.yaml"
	p := newProject(t, "LOCKSTEP_MAIN=examples/lion")
	p.Coord("check", job).Exits(2, "lion")
	p.upWithoutJob()
	got := p.Start("docker-compose", "run", "--rm", "submit", "coord", "submit", job, "--wait", "--json").Exits(0).Await("done")
	p.Run("docker", "run", "--rm", p.name, "coord", "run", job, "--workers", "1", "--expect-digest", got.Digest)
}
