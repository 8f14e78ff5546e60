package dashboard

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/internal/history"
	"github.com/lockstep/lockstep/internal/memnet"
	"github.com/lockstep/lockstep/internal/trust"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	token = "a token of some length"
	// No packet goes to either: they only say where a recorded request came from.
	here, elsewhere = "127.0.0.1:50000", "192.0.2.1:50000"
)

// crowd is a cluster of 100 jobs and 1,000 workers, which changes whenever it is looked at. Its store hangs.
type crowd struct {
	standby       bool
	looks, orders atomic.Int64
}

func (c *crowd) Leads() bool { return !c.standby }

func (c *crowd) View() (View, error) {
	if c.standby {
		return View{}, errors.New("not the leader")
	}
	step, status := c.looks.Add(1), &pb.ClusterStatus{}
	for i := range 100 {
		status.Jobs = append(status.Jobs, &pb.JobStatus{Name: fmt.Sprint("job", i), State: "running", Step: step, Loss: math.NaN(), SamplesPerS: 1})
	}
	status.Jobs[99].State = "done"
	for i := range 1000 {
		status.Members = append(status.Members, &pb.MemberStatus{Id: fmt.Sprint("worker", i), State: "training", Pid: int32(step)})
	}
	var counts Counts
	counts.Add(&pb.Event{Kind: &pb.Event_Ring{Ring: &pb.RingEvent{Reason: "lost"}}})
	return View{status, map[string]Counts{"job0": counts}}, nil
}

func (*crowd) History(ctx context.Context, _ string) (*history.History, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func (*crowd) Model(context.Context, string) ([]byte, error) { return []byte("model"), nil }

func (c *crowd) Steer(context.Context, *pb.SteerRequest) (*pb.JobStatus, error) {
	c.orders.Add(1)
	return nil, nil
}

func configOf(t *testing.T, cluster Cluster, token string) Config {
	key, err := trust.NewKey(token)
	if err != nil {
		t.Fatal(err)
	}
	return Config{Cluster: cluster, Token: token, Key: key, Log: zap.NewNop()}
}

// ask makes a request that has already been given up, so that a stream ends.
func ask(s *server, from, request string, headers ...string) *httptest.ResponseRecorder {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	method, target, _ := strings.Cut(request, " ")
	r, w := httptest.NewRequestWithContext(ctx, method, target, nil), httptest.NewRecorder()
	r.RemoteAddr = from
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	s.handler().ServeHTTP(patientRecorder{w}, r)
	return w
}

type patientRecorder struct{ *httptest.ResponseRecorder }

func (patientRecorder) SetWriteDeadline(time.Time) error { return nil }

func bearer(secret string) string { return "Authorization: Bearer " + secret }

func TestEveryRouteButHealthNeedsTheKey(t *testing.T) {
	cluster := &crowd{}
	s, other := newServer(configOf(t, cluster, token)), newServer(configOf(t, cluster, "another cluster's token"))
	cookie := "Cookie: " + s.gate.cookie.Name + "="
	var requests, files []string
	_ = fs.WalkDir(embedded, "web", func(path string, _ fs.DirEntry, _ error) error {
		files = append(files, "GET /"+strings.TrimPrefix(path[len("web"):], "/"))
		return nil
	})
	for _, r := range s.routes() {
		requests = append(requests, strings.ReplaceAll(r.pattern, "{job}", "job0"))
	}
	for _, request := range slices.Concat(requests, files) {
		if request == "GET /healthz" || request == "GET /readyz" {
			if w := ask(s, elsewhere, request); w.Code != http.StatusOK || w.Body.Len() > 0 {
				t.Errorf("%s gave %d %s", request, w.Code, w.Body)
			}
			continue
		}
		orders := cluster.orders.Load()
		refused := map[string]*httptest.ResponseRecorder{
			"nothing":                  ask(s, here, request),
			"a browser with nothing":   ask(s, here, request, "Accept: text/html"),
			"an empty key":             ask(s, here, request+"?key=", bearer(""), cookie),
			"another cluster's key":    ask(s, here, request+"?key="+other.gate.key, bearer(other.gate.key), cookie+other.gate.cookie.Value),
			"the cookie as a key":      ask(s, here, request, bearer(s.gate.cookie.Value)),
			"the token from elsewhere": ask(s, elsewhere, request, bearer(token)),
		}
		w := ask(s, elsewhere, request, cookie+s.gate.cookie.Value)
		if !slices.Contains(files, request) {
			refused["the cookie"] = w
		} else if w.Code >= http.StatusBadRequest {
			t.Errorf("%s with the cookie gave %d", request, w.Code)
		}
		for with, w := range refused {
			if told := fmt.Sprint(w.Header(), w.Body); w.Code != http.StatusUnauthorized || strings.Contains(told, s.gate.key) || len(w.Result().Cookies()) > 0 {
				t.Errorf("%s with %s gave %d %.200s", request, with, w.Code, told)
			}
		}
		if cluster.orders.Load() != orders {
			t.Errorf("%s was refused, and yet obeyed", request)
		}
		for _, w := range []*httptest.ResponseRecorder{ask(s, elsewhere, request, bearer(s.gate.key)), ask(s, here, request, bearer(token))} {
			if w.Code == http.StatusUnauthorized || w.Code == http.StatusNotFound || w.Header().Get("Content-Security-Policy") == "" {
				t.Errorf("%s with the key gave %d %v", request, w.Code, w.Header())
			}
		}
	}
}

func TestTheKeyIsWorthLessThanTheToken(t *testing.T) {
	s := newServer(configOf(t, &crowd{}, token))
	w := ask(s, here, "GET /enter?key="+strings.ReplaceAll(token, " ", "+"))
	if c := w.Result().Cookies(); w.Header().Get("Location") != "./#key="+s.gate.key || len(c) != 1 || !c[0].HttpOnly || c[0].SameSite != http.SameSiteLaxMode {
		t.Errorf("entering gave %v", w.Header())
	}
	if w := ask(s, here, "POST /api/jobs/job0/cancel", bearer(s.gate.key), "Sec-Fetch-Site: same-site"); w.Code != http.StatusForbidden {
		t.Errorf("another origin's order gave %d", w.Code)
	}
	if form := ask(s, elsewhere, "GET /", "Accept: text/html").Body.String(); !strings.Contains(form, `pattern="\s*dash-.*"`) {
		t.Errorf("the form would send the token over the network: %s", form)
	}
	weak := newServer(configOf(t, &crowd{}, "short"))
	if far, near := ask(weak, elsewhere, "GET /metrics", bearer(weak.gate.key)), ask(weak, here, "GET /metrics", bearer(weak.gate.key)); far.Code != http.StatusUnauthorized || near.Code != http.StatusOK {
		t.Errorf("a short token's key gave %d from elsewhere and %d from here", far.Code, near.Code)
	}
}

func TestMetricsOfALeaderAndOfAStandby(t *testing.T) {
	text := ask(newServer(configOf(t, &crowd{}, token)), here, "GET /metrics", bearer(token)).Body.String()
	for _, line := range []string{
		"lockstep_leader 1", `lockstep_members{state="training"} 1000`, `lockstep_jobs{state="failed"} 0`, `lockstep_jobs{state="done"} 1`,
		`lockstep_job_step{name="job98"} 1`, `lockstep_job_rings_total{name="job0",reason="lost"} 1`, "# TYPE go_goroutines gauge",
	} {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	if strings.Contains(text, "job99") {
		t.Error("a finished job has metrics of its own")
	}
	standby := newServer(configOf(t, &crowd{standby: true}, token))
	text = ask(standby, here, "GET /metrics", bearer(token)).Body.String() + ask(standby, here, "GET /api/live", bearer(token)).Body.String()
	if !strings.Contains(text, "\nlockstep_leader 0\n") || !strings.Contains(text, `"leads":false`) || ask(standby, here, "GET /readyz").Code != http.StatusServiceUnavailable {
		t.Errorf("a standby does not say that it is one: %s", text)
	}
}

func TestStalledPagesAndAHungStoreHoldNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, network := &crowd{}, memnet.New(time.Millisecond)
		config := configOf(t, cluster, token)
		l, err := network.Host("coordinator").Listen("coordinator:80")
		if err != nil {
			t.Fatal(err)
		}
		defer Serve(l, config)()
		browser := network.Host("browser")
		client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			return browser.Dial(ctx, address)
		}}}
		open := func(want int) *bufio.Reader {
			r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://coordinator/api/live?job=job0&curve=job0", nil)
			r.Header.Set("Authorization", "Bearer "+Key(config.Key))
			response, err := client.Do(r)
			if err != nil || response.StatusCode != want {
				t.Fatalf("opening a page gave %v, %v; want %d", response, err, want)
			}
			t.Cleanup(func() { _ = response.Body.Close() })
			return bufio.NewReader(response.Body)
		}
		page := open(http.StatusOK)
		for range maxViewers - 1 {
			open(http.StatusOK) // and never read
		}
		open(http.StatusTooManyRequests)

		const watched = 3 * patience
		heard, before := map[string]int{}, cluster.looks.Load()
		for end := time.Now().Add(watched); time.Now().Before(end); {
			var news struct{ Topic string }
			if line, err := page.ReadBytes('\n'); err != nil || json.Unmarshal(line, &news) != nil {
				t.Fatalf("the page read %.100s: %v", line, err)
			}
			heard[news.Topic]++
		}
		if looks := cluster.looks.Load() - before; heard["job"] < 4*int(watched.Seconds()) || heard["history/job0"] != 1 || looks > int64(watched/minRest)+1 {
			t.Errorf("in %v the page heard %v, and the cluster was looked at %d times", watched, heard, looks)
		}
		open(http.StatusOK) // the stalled ones have been dropped
	})
}
