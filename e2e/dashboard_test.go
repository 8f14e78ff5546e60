package e2e

import (
	"encoding/csv"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

func httpGet(t *testing.T, url, secret string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	harness.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+secret)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	harness.Check(t, err)
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(response.Body)
	harness.Check(t, err)
	return response.StatusCode, string(content)
}

// metricsIn returns a file of metrics, which must have one row for each step of a short job.
func (s shell) metricsIn(path string, steps int) string {
	s.T.Helper()
	file, err := os.ReadFile(s.path(path))
	harness.Check(s.T, err)
	rows, err := csv.NewReader(strings.NewReader(string(file))).ReadAll()
	if harness.Check(s.T, err); len(rows) != steps+1 || strings.Join(rows[0], ",") != "step,samples,seconds,loss,epoch,eval_accuracy,eval_loss" || rows[steps][5] == "" {
		s.T.Fatalf("want %d steps in\n%s", steps, file)
	}
	var before float64
	for i, row := range rows[1:] {
		seconds, err := strconv.ParseFloat(row[2], 64)
		if err != nil || row[0] != strconv.Itoa(i+1) || seconds <= before {
			s.T.Fatalf("row %d is out of place in\n%s", i+1, file)
		}
		before = seconds
	}
	return string(file)
}

func TestARunLeavesItsMetrics(t *testing.T) {
	sh := newShell(t)
	run := func(args ...any) *process {
		return sh.start("coord", append([]any{"run", digits, "--dir", "d"}, args...)...)
	}
	run(sets("steps=30")).Exits(0)
	first := sh.metricsIn("d/metrics.csv", 30)
	run(sets("steps=50")).Exits(0)
	if !strings.HasPrefix(sh.metricsIn("d/metrics.csv", 50), first) {
		t.Error("a longer run did not keep the shorter one's rows")
	}
	run(sets("steps=10"), "--fresh").Exits(0)
	sh.metricsIn("d/metrics.csv", 10)

	sh.write("d/metrics.csv", "name,height\n")
	run(sets("steps=20")).Exits(2, "metrics.csv", "did not write")
}

func TestAClusterServesMetricsAndKeepsHistoryOverARestart(t *testing.T) {
	c, web := newCluster(t, 1), freeAddress()
	first := c.serve(0, "--http", web)
	c.worker()
	c.start("coord", "run", digits, "--http", web).Exits(2, web, "--http")
	watch := c.start("coord", "submit", digits, sets("steps=60"), "--pause-at", 30, "--wait", "--json")
	watch.Await("waiting", because("paused"))

	key := strings.TrimSpace(c.coord("token", "--dashboard-key").Stdout())
	c.start("coord", "token", "--dir", "coord0").Exits(0, "http://"+web+"/enter?key="+key)
	c.with("LOCKSTEP_TOKEN="+key).start("coord", "status").Exits(2, "wrong token")
	if status, _ := httpGet(t, "http://"+web+"/metrics", ""); status != http.StatusUnauthorized {
		t.Errorf("with no key, the metrics gave %d", status)
	}
	_, text := httpGet(t, "http://"+web+"/metrics", key)
	harness.WantPhrases(t, text, `lockstep_job_step{name="digits"} 30`, `lockstep_job_rings_total{name="digits",reason="start"} 1`, "lockstep_job_checkpoint_age_seconds")

	first.Send(syscall.SIGTERM)
	first.Exits(0)
	second := c.serve(0, "--http", web)
	c.coord("resume", "digits")
	watch.Exits(0)
	c.coord("export", "digits", "metrics.csv")
	c.coord("export", "digits", "model.safetensors")
	model, err := os.ReadFile(c.path("model.safetensors"))
	harness.Check(t, err)
	for name, want := range map[string]string{"metrics.csv": c.metricsIn("metrics.csv", 60), "model.safetensors": string(model)} {
		if _, got := httpGet(t, "http://"+web+"/api/jobs/digits/"+name, c.token); got != want {
			t.Errorf("the dashboard's %s is not what export gives: %.200q", name, got)
		}
		if status, _ := httpGet(t, "http://"+web+"/api/jobs/..%2Fdigits/"+name, key); status != http.StatusNotFound {
			t.Errorf("a path as a job's name gave %d", status)
		}
	}
	if log := first.Stderr() + second.Stderr(); strings.Contains(log, key) || strings.Contains(log, c.token) {
		t.Error("a secret is in the log")
	}

	c.coord("delete", "digits")
	second.Send(syscall.SIGTERM)
	second.Exits(0)
	if _, err := os.Stat(c.path("coord0", "checkpoints", "digits", "history.json")); err == nil {
		t.Error("a deleted job has a history")
	}
}

func TestHistorySurvivesAFailover(t *testing.T) {
	r, web := newRedundant(t), freeAddress()
	r.coordinators[1].Send(syscall.SIGTERM)
	r.coordinators[1].Exits(0)
	standby := r.serve(1, "--etcd", strings.Join(r.client.Endpoints(), ","), "--store", "store", "--http", web)
	standby.Logs("serving the dashboard", 1)
	if status, text := httpGet(t, "http://"+web+"/readyz", ""); status != http.StatusServiceUnavailable {
		t.Errorf("a standby gave %d %s", status, text)
	}
	harness.Eventually(t, "a saved point", func() bool {
		file, _ := os.ReadFile(r.path("store", "digits", "history.json"))
		return strings.Contains(string(file), `"curve":[{`)
	})
	r.coordinators[0].End()
	standby.Logs("worker joined", 3)
	r.wantAdopted()

	evaluated := r.watch.Await("eval")
	_, text := httpGet(t, "http://"+web+"/api/jobs/digits/metrics.csv", r.token)
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	harness.Check(t, err)
	var last int64
	for _, row := range rows[1:] {
		step, _ := strconv.ParseInt(row[0], 10, 64)
		if step <= last || last == 0 && step != 1 {
			t.Fatalf("step %d follows step %d", step, last)
		}
		last = step
	}
	if last < evaluated.Step {
		t.Errorf("the metrics end at step %d, before the new leader's evaluation at step %d", last, evaluated.Step)
	}
}
