package dashboard

import (
	"maps"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// Counts is what one leader has seen of a job. A copy stays as it is.
type Counts struct {
	rings                 map[string]int // by reason
	checkpoints, warnings int
	checkpointed          time.Time
}

// Add counts an event.
func (c *Counts) Add(event *pb.Event) {
	switch kind := event.Kind.(type) {
	case *pb.Event_Ring:
		rings := map[string]int{}
		maps.Copy(rings, c.rings)
		rings[kind.Ring.Reason]++
		c.rings = rings
	case *pb.Event_Checkpoint:
		c.checkpoints, c.checkpointed = c.checkpoints+1, event.Time.AsTime()
	case *pb.Event_Warning:
		c.warnings++
	}
}

// Prometheus keeps the label "job" for itself, so a job's is "name".
var (
	leader  = describe("leader", "1 if this coordinator leads. A standby has no other metrics of the cluster.")
	members = describe("members", "Workers, by state.", "state")
	jobs    = describe("jobs", "Jobs, by state.", "state")

	jobState          = describe("job_state", "1 for the state that an unfinished job is in.", "name", "state")
	jobStep           = describe("job_step", "The steps done.", "name")
	jobSteps          = describe("job_steps", "The job's length, in steps.", "name")
	jobLoss           = describe("job_loss", "The mean loss of the last reported batch.", "name")
	jobRate           = describe("job_samples_per_second", "The mean speed since the job was submitted.", "name")
	jobWorkers        = describe("job_workers", "The size of the ring.", "name")
	jobRings          = describe("job_rings_total", "Rings that this leader has formed or adopted, by reason.", "name", "reason")
	jobWarnings       = describe("job_warnings_total", "Faults that the job has survived with a warning.", "name")
	jobCheckpoints    = describe("job_checkpoints_total", "Checkpoints that this leader has published.", "name")
	jobCheckpointStep = describe("job_checkpoint_step", "The step of the newest checkpoint.", "name")
	jobCheckpointAge  = describe("job_checkpoint_age_seconds", "The time since this leader last published a checkpoint.", "name")
	jobSeconds        = describe("job_ring_seconds", "The time that the present ring's mean member has spent, by use.", "name", "use")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("lockstep_"+name, help, labels, nil)
}

func (s *server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{&s.views})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

type collector struct{ views *views }

// Describe names nothing, since which metrics there are depends on the moment.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	out, view := samples(ch), c.views.get()
	if view == nil {
		out.gauge(leader, 0)
		return
	}
	out.gauge(leader, 1)
	out.byState(members, tally(view.Status.Members, "idle", "preparing", "spare", "training", "benched", "stuck", "leaving", "absent"))
	out.byState(jobs, tally(view.Status.Jobs, "running", "waiting", "pausing", "paused", "done", "failed", "cancelled"))
	for _, j := range view.Status.Jobs {
		if !Ended(j) {
			out.job(j, view.Counts[j.Name])
		}
	}
}

// tally has the usual states even at 0, so that an alert on one needs no case for its absence.
func tally[T interface{ GetState() string }](items []T, usual ...string) map[string]int {
	counts := map[string]int{}
	for _, state := range usual {
		counts[state] = 0
	}
	for _, item := range items {
		counts[item.GetState()]++
	}
	return counts
}

type samples chan<- prometheus.Metric

func (s samples) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s samples) counter(desc *prometheus.Desc, count int, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(count), labels...)
}

func (s samples) byState(desc *prometheus.Desc, counts map[string]int) {
	for state, count := range counts {
		s.gauge(desc, float64(count), state)
	}
}

func (s samples) job(j *pb.JobStatus, counts Counts) {
	s.gauge(jobState, 1, j.Name, j.State)
	s.gauge(jobStep, float64(j.Step), j.Name)
	s.gauge(jobSteps, float64(j.Steps), j.Name)
	s.gauge(jobWorkers, float64(len(j.Workers)), j.Name)
	if j.SamplesPerS > 0 { // before its first report, a job's loss is not 0 but unknown
		s.gauge(jobLoss, j.Loss, j.Name)
		s.gauge(jobRate, j.SamplesPerS, j.Name)
	}
	for reason, count := range counts.rings {
		s.counter(jobRings, count, j.Name, reason)
	}
	s.counter(jobWarnings, counts.warnings, j.Name)
	s.counter(jobCheckpoints, counts.checkpoints, j.Name)
	if j.Checkpoint != nil {
		s.gauge(jobCheckpointStep, float64(j.Checkpoint.Step), j.Name)
	}
	if counts.checkpoints > 0 {
		s.gauge(jobCheckpointAge, time.Since(counts.checkpointed).Seconds(), j.Name)
	}
	uses := map[string]float64{}
	for _, t := range j.Times {
		uses["compute"] += t.BusySeconds
		uses["network"] += t.NetworkSeconds
		uses["waiting"] += max(0, t.Seconds-t.BusySeconds-t.NetworkSeconds)
	}
	for use, seconds := range uses {
		s.gauge(jobSeconds, seconds/float64(len(j.Times)), j.Name, use)
	}
}
