//go:build browser

package browser

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
	"github.com/lockstep/lockstep/worker"
)

func TestMain(m *testing.M) {
	optim.Register("gentle", gentle{LR: 0.05})
	model.Register("picky", picky{})
	harness.Main(m)
}

// gentle is SGD that leaves the browser a core.
type gentle struct {
	LR float64 `json:"lr"`
}

func (gentle) Summary() string       { return "takes its time" }
func (g gentle) Rate() float64       { return g.LR }
func (gentle) Slots() []string       { return nil }
func (gentle) Scalars() []string     { return []string{"unused"} }
func (gentle) Update(c *optim.Chunk) { vec.AddScaled(c.Weights, float32(-c.Rate), c.Gradient) }

func (gentle) Advance([]float64, int64) { time.Sleep(10 * time.Millisecond) }

// picky fails on the workers with the name of a class. Only such a message brings one to the page.
type picky struct{}

func (picky) Task() data.Task                          { return data.Classification }
func (picky) Compute(*model.Shard) (model.Loss, error) { return model.Loss{}, nil }

func (picky) Declare(schema *data.Schema) ([]model.Parameter, error) {
	return []model.Parameter{{Name: "w", Init: func([]float32, random.Stream) { panic(schema.Classes[0]) }}}, nil
}

// cluster is a coordinator with a dashboard.
type cluster struct {
	harness.Shell
	coordinator *harness.Process
	Token, Join string
	Link        string `json:"dashboard"`
	site        *url.URL
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{Shell: harness.NewShell(t).With("LOCKSTEP_TOKEN="+rand.Text(), "HOME="+t.TempDir()), Join: "127.0.0.1:0", site: &url.URL{Host: "127.0.0.1:0"}}
	c.Job = append(c.Job, "--set", "optimizer={name: gentle}")
	c.serve()
	c.Coord("token", "--json").Decode(c)
	link, err := url.Parse(c.Link)
	harness.Check(t, err)
	c.site = &url.URL{Scheme: link.Scheme, Host: link.Host, Path: "/"}
	return c
}

func (c *cluster) serve() {
	c.coordinator = c.Coord("serve", "--listen", c.Join, "--http", c.site.Host)
	c.coordinator.Logs("leading", 1)
}

func (c *cluster) worker() *harness.Process {
	return c.Coord("worker", "--join", c.Join, "--threads", "1")
}

func (c *cluster) submit(name string, settings ...string) *harness.Process {
	args := append([]string{"submit", "--wait", "--set", "name=" + name}, c.Job...)
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	return c.Coord(args...)
}

func TestAKilledWorkerLeavesTheRingWithinASecond(t *testing.T) {
	c, p := newCluster(t), open(t)
	victim := c.worker()
	c.worker()
	c.worker()
	var seat string
	for _, w := range c.SubmitEndless().Trains(3).Workers {
		if w.PID == victim.Pid {
			seat = w.ID
		}
	}
	p.visit(c.Link)
	p.says("#ring", seat, "shards 0–2", " ms")
	p.counts("#ring .uses .network", 3)
	p.counts("#ring circle", 8)
	p.draws("#loss", 0)

	killed := time.Now()
	victim.Send(os.Kill)
	p.until("!document.querySelector('#ring').innerText.includes(%q) && document.querySelectorAll('#ring li').length === 2", seat)
	took := time.Since(killed)
	if t.Logf("the ring was shown without the worker after %v", took.Round(time.Millisecond)); took > time.Second {
		t.Fail()
	}
	p.says("#timeline", "a worker was lost", "without "+seat)
	p.says("#summary", "1 job · 2 workers")
}

func TestTheButtonsAndARestart(t *testing.T) {
	c, p := newCluster(t), open(t)
	c.worker()
	c.submit("earlier", "steps=50", "seed=99").Exits(0) // or its curve could hide the other's
	watch := c.SubmitEndless()
	watch.Await("eval")
	p.visit(c.Link)
	p.click("[data-job=earlier] [data-do=compare]")
	p.click("[data-do=pause]")
	p.has("#overview [data-state=paused]")

	for button, name := range map[string]string{"model": "model.safetensors", "metrics": "metrics.csv"} {
		exported := filepath.Join(t.TempDir(), name)
		c.Coord("export", "digits", exported).Exits(0)
		want, err := os.ReadFile(exported)
		harness.Check(t, err)
		p.click("[data-do=" + button + "]")
		harness.Eventually(t, "the download of "+name, func() bool {
			got, _ := os.ReadFile(filepath.Join(p.downloads, "digits-"+name))
			return bytes.Equal(got, want)
		})
	}

	p.forgive()
	c.coordinator.Send(syscall.SIGTERM)
	c.coordinator.Exits(0)
	p.says("#connection", "reconnecting")
	p.has("[data-do=resume]:disabled")
	c.serve()
	p.says("#connection", "live")
	p.forgive("ERR_CONNECTION_REFUSED") // the browser's own note of each try

	p.do(chromedp.Reload()) // so that all it shows is from the new coordinator
	p.says("#timeline", "start: ring 1", "paused")
	for nth := range 2 {
		p.draws("#loss", nth)
		p.draws("#evaluation", nth)
	}
	p.says("#loss", "digits", "earlier")
	p.click("[data-do=resume]")
	p.has("#overview [data-state=running]")
	p.click("[data-do=cancel]")
	p.click("#confirm-cancel")
	watch.Exits(1, "cancelled")
	p.click("[data-job=earlier] [data-do=choose]")
	p.says("#overview", "earlier", "done", "digest")
	p.says("#loss", "digits")
	c.Coord("delete", "digits").Exits(0)
	p.until("!document.querySelector('#loss').innerText.includes('digits')")
}

func TestItAsksForTheKeyAndShowsUsersTextAsText(t *testing.T) {
	const markup = `<img src=x id=planted>"'&amp;</td>`
	c, p := newCluster(t), open(t)
	p.visit(c.site.String())
	p.do(chromedp.SendKeys(chromedp.CSS("#key"), "a guess\r"))
	p.says("[role=alert]", "not this cluster's key")
	p.counts("#jobs", 0)
	p.do(chromedp.SendKeys(chromedp.CSS("#key"), c.Token+"\r"))
	p.says("#no-job", "no jobs yet")
	if refusals := p.forgive("401"); refusals != 2 {
		t.Errorf("the console has %d refusals, want 2", refusals)
	}
	p.until("!(location.href + document.cookie + JSON.stringify(localStorage)).includes(%q) && !location.href.includes('key')", c.Token)

	cache, err := data.OpenCache(t.TempDir())
	harness.Check(t, err)
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		left <- worker.Run(ctx, worker.Config{ID: markup, Join: []string{c.Join}, Token: c.Token, Threads: 1, Cache: cache})
	}()
	defer func() { leave(); harness.Check(t, <-left) }()
	c.SubmitEndless()
	p.says("#ring", markup)
	p.says("#workers", markup)
	p.counts("#planted", 0)
	c.Coord("cancel", "digits").Exits(0)

	table := filepath.Join(t.TempDir(), "rows.csv")
	harness.Check(t, os.WriteFile(table, []byte("x,y\n1,plain\n2,\""+strings.ReplaceAll(markup, `"`, `""`)+"\"\n"), 0o644))
	c.submit("failing", "model={name: picky}", fmt.Sprintf("data={train: {table: %q, label: y}}", table)).Exits(1)
	p.click("[data-job=failing] [data-do=choose]")
	for _, part := range []string{"#jobs", "#overview", "#timeline"} {
		p.says(part, markup)
	}
	p.counts("#planted", 0)
	p.until("location.hash = %q", "job="+url.QueryEscape(markup))
	p.says("#no-job", markup)
	p.counts("#planted", 0)
}

func TestARunShowsItsFaultsAndEndsQuietly(t *testing.T) {
	sh, p := harness.NewShell(t), open(t)
	run := sh.Coord("run", sh.Job[0], "--set", "optimizer={name: gentle}", "--set", "epochs=100000", "--dir", t.TempDir(),
		"--http", "127.0.0.1:0", "--fault", "kill:worker=1,step=20")
	run.Logs("dashboard: ", 1)
	p.visit(regexp.MustCompile(`http://\S+`).FindString(run.Stderr()))
	p.says("#timeline", "kill worker w1", "a worker was lost")
	run.Send(syscall.SIGINT)
	_, saved, _ := strings.Cut(run.Exits(130).Stderr(), "interrupted; step ")
	p.says("#banner", "The run has ended")
	p.until("document.querySelector('#overview dd').innerText.replaceAll(',', '').startsWith('%s /')", strings.Fields(saved)[0])
	p.has("#overview [data-state=paused]")
	time.Sleep(1500 * time.Millisecond) // past the time of a retry, whose failure would reach the console
	p.draws("#loss", 0)
	p.says("#connection", "ended")
}
