// Package history is what is remembered of a job: its curves and its timeline.
// A history is bounded however long the job runs, and is kept beside its checkpoints.
package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// maxPoints bounds each curve. One that grows past it is thinned to half as many.
	maxPoints = 2000
	// maxMetrics is far more than a model reports.
	maxMetrics = 16
)

// History is also the stored format, and what the dashboard is sent.
type History struct {
	Format int     `json:"format"`
	Curve  []Point `json:"curve"`
	// Metrics names the Values of each evaluation.
	Metrics     []string     `json:"metrics"`
	Evaluations []Evaluation `json:"evaluations"`
	Timeline    []Mark       `json:"timeline"`

	// Generation and Ring describe the newest ring. Generation is 0 until a submission has had one.
	Generation int64    `json:"generation"`
	Ring       []string `json:"ring"`
	// EarlierSeconds is the training time of earlier submissions, each of which counts from 0.
	EarlierSeconds float64 `json:"earlier_seconds"`
}

// Point is one of the loss curve.
type Point struct {
	Step    int64  `json:"step"`
	Samples int64  `json:"samples"`
	Seconds Number `json:"seconds"`
	Loss    Number `json:"loss"`
}

// Evaluation is the model's quality at a step. It lacks the metrics that were first named later.
type Evaluation struct {
	Step   int64    `json:"step"`
	Epoch  int64    `json:"epoch"`
	Values []Number `json:"values"`
}

func (p Point) step() int64      { return p.Step }
func (e Evaluation) step() int64 { return e.Step }

type stepped interface{ step() int64 }

// Number is null in JSON, and an empty cell in CSV, unless it is finite.
type Number float64

func (n Number) String() string {
	if math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) {
		return ""
	}
	return strconv.FormatFloat(float64(n), 'g', -1, 64)
}

// MarshalJSON implements json.Marshaler.
func (n Number) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(n.String(), "null")), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		*n = Number(math.NaN())
		return nil
	}
	value, err := strconv.ParseFloat(string(text), 64)
	*n = Number(value)
	return err
}

// leavesTrace is false for most progress, which brings no new point.
func leavesTrace(event *pb.Event) bool {
	return event.GetProgress() == nil || len(event.GetProgress().Curve) > 0
}

func (h *History) add(event *pb.Event) {
	h.mark(event)
	switch kind := event.Kind.(type) {
	case *pb.Event_Progress:
		for _, p := range kind.Progress.Curve {
			h.Curve = extend(h.Curve, Point{p.Step, p.Samples, Number(h.EarlierSeconds + p.Seconds), Number(p.Loss)})
		}
	case *pb.Event_Eval:
		h.Evaluations = extend(h.Evaluations, Evaluation{kind.Eval.Step, kind.Eval.Epoch, h.values(kind.Eval.Eval)})
	case *pb.Event_Ring:
		h.formed(kind.Ring)
	}
}

// formed takes back the steps that a new ring is to run again.
func (h *History) formed(ring *pb.RingEvent) {
	if ring.Generation == h.Generation {
		return // a new leader has adopted it
	}
	h.Curve = upTo(h.Curve, ring.Step)
	// Any other replay within a submission repeats its evaluations to the bit, and they are not announced again.
	if ring.Reason == "rollback" || h.Generation == 0 {
		h.Evaluations = upTo(h.Evaluations, ring.Step)
	}
	if h.Generation == 0 {
		h.EarlierSeconds = 0
		if len(h.Curve) > 0 {
			h.EarlierSeconds = float64(h.Curve[len(h.Curve)-1].Seconds)
		}
	}
	h.Generation, h.Ring = ring.Generation, members(ring)
}

func members(ring *pb.RingEvent) (ids []string) {
	for _, seat := range ring.Workers {
		ids = append(ids, seat.Id)
	}
	return ids
}

func (h *History) values(metrics map[string]float64) []Number {
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		if len(h.Metrics) < maxMetrics && len(name) <= maxText && !slices.Contains(h.Metrics, name) {
			h.Metrics = append(h.Metrics, name)
		}
	}
	values := make([]Number, len(h.Metrics))
	for i, name := range h.Metrics {
		value, ok := metrics[name]
		if !ok {
			value = math.NaN()
		}
		values[i] = Number(value)
	}
	return values
}

func upTo[T stepped](curve []T, step int64) []T {
	for len(curve) > 0 && curve[len(curve)-1].step() > step {
		curve = curve[:len(curve)-1]
	}
	return curve
}

// extend makes next the end of a curve, so that steps only ever rise.
func extend[T stepped](curve []T, next T) []T {
	curve = upTo(curve, next.step()-1)
	if len(curve) >= maxPoints {
		// The first of each stretch stays, so that old steps thin out no faster than new ones.
		stretch := (next.step()-curve[0].step())/(maxPoints/2) + 1
		curve = slices.CompactFunc(curve, func(a, b T) bool { return a.step()/stretch == b.step()/stretch })
	}
	return append(curve, next)
}

func (h *History) clone() *History {
	c := *h
	c.Curve, c.Evaluations, c.Timeline = slices.Clone(h.Curve), slices.Clone(h.Evaluations), slices.Clone(h.Timeline)
	return &c
}
