package dashboard

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lockstep/lockstep/internal/history"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// All pages and scrapers share one view. It is renewed after restFactor times
	// what it took to make, so that it takes little of the leader's lock however large the cluster.
	restFactor       = 20
	minRest, maxRest = 100 * time.Millisecond, 2 * time.Second
	// maxListed bounds the jobs on a page: the unfinished ones, and then the newest.
	maxListed = 1000
)

// View is a cluster at one moment.
type View struct {
	Status *pb.ClusterStatus
	// Counts holds those of the unfinished jobs.
	Counts map[string]Counts
}

// Ended reports whether only a new submission could move a job.
func Ended(j *pb.JobStatus) bool {
	return slices.Contains([]string{"done", "failed", "cancelled", "deleting"}, j.State)
}

// snapshot is a View and its lists, which are encoded once for all pages.
type snapshot struct {
	View
	jobs, workers func() []byte
}

type views struct {
	cluster Cluster

	mu      sync.Mutex
	newest  *snapshot
	expires time.Time
}

// get returns nil on a standby.
func (v *views) get() *snapshot {
	v.mu.Lock()
	defer v.mu.Unlock()
	if start := time.Now(); !start.Before(v.expires) {
		v.newest = nil
		if view, err := v.cluster.View(); err == nil {
			v.newest = &snapshot{view, sync.OnceValue(view.listJobs), sync.OnceValue(view.listWorkers)}
		}
		v.expires = time.Now().Add(min(max(restFactor*time.Since(start), minRest), maxRest))
	}
	return v.newest
}

func (v *views) expire() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.expires = time.Time{}
}

func (v View) job(name string) *pb.JobStatus {
	if i := slices.IndexFunc(v.Status.Jobs, func(j *pb.JobStatus) bool { return j.Name == name }); i >= 0 {
		return v.Status.Jobs[i]
	}
	return nil
}

func (v View) listJobs() []byte {
	var unfinished, ended []*pb.JobStatus
	for _, j := range slices.Backward(v.Status.Jobs) {
		if Ended(j) {
			ended = append(ended, j)
		} else {
			unfinished = append(unfinished, j)
		}
	}
	type row struct {
		Name      string         `json:"name"`
		State     string         `json:"state"`
		Optimizer string         `json:"optimizer"`
		Priority  int32          `json:"priority"`
		Step      int64          `json:"step"`
		Steps     int64          `json:"steps"`
		Loss      history.Number `json:"loss"`
		Workers   int            `json:"workers"`
		Notes     []string       `json:"notes,omitempty"`
	}
	rows := []row{}
	for _, j := range slices.Concat(unfinished, ended)[:min(len(v.Status.Jobs), maxListed)] {
		rows = append(rows, row{j.Name, j.State, j.Optimizer, j.Priority, j.Step, j.Steps, history.Number(j.Loss), len(j.Workers), j.Notes[:min(len(j.Notes), 1)]})
	}
	return encode(map[string]any{"rows": rows, "total": len(v.Status.Jobs)})
}

func (v View) listWorkers() []byte { return encode(append([]*pb.MemberStatus{}, v.Status.Members...)) }

// describe returns all of a job's status, or null. Unlike encoding/json, protojson can write a loss that is NaN.
func (v View) describe(name string) []byte {
	if j := v.job(name); j != nil {
		if text, err := (protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}).Marshal(j); err == nil {
			return text
		}
	}
	return encode(nil)
}

// encode gives null for what JSON cannot hold.
func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		return []byte("null")
	}
	return text
}
