package dashboard

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/internal/gauge"
	"github.com/lockstep/lockstep/internal/history"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	maxViewers = 100
	// maxCurves is as many jobs as colours can tell apart.
	maxCurves = 8
	tick      = 150 * time.Millisecond
	// A topic is sent again only after its bytes have had their time at topicRate, or after maxTopicRest.
	topicRate    = 128 << 10 // bytes a second
	maxTopicRest = 2 * time.Second
	// historyPatience keeps a slow store from holding up the rest of a page, and historyGrace is how long that goes unmentioned.
	historyPatience = 20 * time.Millisecond
	historyGrace    = 2 * time.Second
	// stepWindow is the least training time over which a step is split into its uses.
	stepWindow = time.Second
	// pulseEvery is how often a page hears something, so that either end notices that the other has vanished.
	pulseEvery = 2 * time.Second
)

// viewer is one open page.
type viewer struct {
	*server
	job    string
	curves []string
	opened time.Time

	// step is the job's mean one, up to timedFrom.
	step      *gauge.Step
	timedFrom *pb.JobStatus

	topics map[string]*topic
	news   bytes.Buffer
	// last is set for the last news, which leaves nothing for later.
	last bool
}

// topic is a part of a page, as the page last heard of it.
type topic struct {
	value   []byte
	history *history.History
	restsTo time.Time
}

// live streams JSON Lines, each the whole new value of one topic. It only ever
// sends the present, so nothing queues for a slow page.
func (s *server) live(w http.ResponseWriter, r *http.Request) {
	v := &viewer{server: s, job: r.FormValue("job"), opened: time.Now(), topics: map[string]*topic{}}
	if v.curves = r.Form["curve"]; len(v.curves) > maxCurves {
		http.Error(w, fmt.Sprintf("at most %d jobs can be compared", maxCurves), http.StatusBadRequest)
		return
	}
	release, ok := claim(w, s.viewers, "pages are open: close one")
	if !ok {
		return
	}
	defer release()
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // for nginx
	for {
		v.gather(r.Context())
		if err := send(w, v.news.Bytes()); err != nil || v.last {
			return
		}
		v.news.Reset()
		select {
		case <-time.After(tick):
		case <-s.stopping:
			s.views.expire()
			v.last = true
		case <-r.Context().Done():
			return
		}
	}
}

func (v *viewer) gather(ctx context.Context) {
	view := v.views.get()
	if view != nil {
		v.offer("jobs", view.jobs)
		v.offer("workers", view.workers)
		v.offer("job", func() []byte { return view.describe(v.job) })
		v.timeStep(view.job(v.job))
		v.offer("step", func() []byte { return encode(v.step) })
		ctx, cancel := context.WithTimeout(ctx, historyPatience)
		defer cancel()
		for _, job := range v.curves {
			if view.job(job) != nil {
				v.offerHistory(ctx, job)
			} else {
				v.offer("history/"+job, func() []byte { return encode(nil) }) // it may have been deleted
			}
		}
	}
	v.offer("coordinator", func() []byte {
		return encode(map[string]any{"leads": view != nil, "local": v.Local, "stopping": v.last, "pulse": time.Since(v.opened) / pulseEvery})
	})
}

func (v *viewer) timeStep(job *pb.JobStatus) {
	if len(job.GetTimes()) == 0 || job.Generation != v.timedFrom.GetGeneration() {
		v.step, v.timedFrom = nil, nil
	}
	if v.timedFrom == nil {
		if len(job.GetTimes()) > 0 {
			v.timedFrom = job
		}
	} else if step := gauge.Split(v.timedFrom, job, stepWindow); step != nil {
		v.step, v.timedFrom = step, job
	}
}

func (v *viewer) offerHistory(ctx context.Context, job string) {
	h, err := v.Cluster.History(ctx, job)
	name := "history/" + job
	v.offer(name, func() []byte {
		switch t := v.topics[name]; {
		case err != nil && time.Since(v.opened) >= historyGrace:
			t.history = nil
			return encode(map[string]string{"error": status.Convert(err).Message()})
		case err != nil, h == t.history:
			return t.value
		default:
			t.history = h
			return encode(h)
		}
	})
}

// offer adds a topic to the news, if it has had its rest and has changed.
func (v *viewer) offer(name string, present func() []byte) {
	if v.topics[name] == nil {
		v.topics[name] = &topic{}
	}
	t := v.topics[name]
	if time.Now().Before(t.restsTo) && !v.last {
		return
	}
	if value := present(); !bytes.Equal(value, t.value) {
		t.value, t.restsTo = value, time.Now().Add(min(time.Duration(len(value))*time.Second/topicRate, maxTopicRest))
		fmt.Fprintf(&v.news, "{\"topic\":%s,\"value\":%s}\n", encode(name), value)
	}
}
