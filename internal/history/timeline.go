package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// maxMarks bounds the timeline. Checkpoints are routine, and get only half of a full one.
	maxMarks = 400
	maxText  = 400 // bytes
)

// Mark is something that happened to a job.
type Mark struct {
	Time time.Time `json:"time"`
	Step int64     `json:"step"`
	// Kind is an event's name, or "recovery" for a ring that a fault made necessary, or "leader" for one that was adopted.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// faultsByReason holds the reasons for a ring that are faults.
var faultsByReason = map[string]string{
	"lost":     "a worker was lost",
	"link":     "a link failed",
	"error":    "the model failed",
	"rollback": "replicas diverged",
	"failover": "the leader changed",
}

func (h *History) mark(event *pb.Event) {
	m := Mark{Time: event.Time.AsTime(), Step: h.step(), Kind: event.Name()}
	switch kind := event.Kind.(type) {
	case *pb.Event_Ring:
		h.describeRing(&m, kind.Ring)
	case *pb.Event_Checkpoint:
		m.Step, m.Text = kind.Checkpoint.Step, fmt.Sprintf("digest %.8s", kind.Checkpoint.Digest)
	case *pb.Event_Waiting:
		m.Step, m.Text = kind.Waiting.Step, kind.Waiting.Reason
	case *pb.Event_Warning:
		m.Text = kind.Warning.Message
	case *pb.Event_Fault:
		m.Step, m.Text = kind.Fault.Step, fmt.Sprintf("%s worker %s (pid %d)", kind.Fault.Kind, kind.Fault.Worker, kind.Fault.Pid)
	case *pb.Event_Done:
		m.Step, m.Text = kind.Done.Step, fmt.Sprintf("digest %.8s", kind.Done.Digest)
	case *pb.Event_Failed:
		m.Text = kind.Failed.Error
	default:
		return
	}
	if len(m.Text) > maxText {
		m.Text = strings.ToValidUTF8(m.Text[:maxText], "") + "…"
	}
	if n := len(h.Timeline); n > 0 && m.Kind == "done" && h.Timeline[n-1].Kind == m.Kind && h.Timeline[n-1].Text == m.Text {
		return // a finished job was submitted again
	}
	h.Timeline = append(makeRoom(h.Timeline), m)
}

func (h *History) describeRing(m *Mark, ring *pb.RingEvent) {
	if ring.Generation == h.Generation {
		m.Kind, m.Text = "leader", fmt.Sprintf("a new leader adopted ring %d", ring.Generation)
		return
	}
	cause := ring.Reason
	if fault, ok := faultsByReason[cause]; ok {
		m.Kind, cause = "recovery", fault
	}
	m.Step, m.Text = ring.Step, fmt.Sprintf("%s: ring %d has %s", cause, ring.Generation, english.Plural(len(ring.Workers), "worker", ""))
	now := members(ring)
	gone := slices.DeleteFunc(slices.Clone(h.Ring), func(id string) bool { return slices.Contains(now, id) })
	if len(gone) > 0 && h.Generation > 0 {
		m.Text += ", without " + strings.Join(gone, ", ")
	}
}

// step is the newest that the history knows of.
func (h *History) step() (step int64) {
	if n := len(h.Curve); n > 0 {
		step = h.Curve[n-1].Step
	}
	if n := len(h.Timeline); n > 0 {
		step = max(step, h.Timeline[n-1].Step)
	}
	return step
}

func makeRoom(marks []Mark) []Mark {
	if len(marks) < maxMarks {
		return marks
	}
	checkpoints := 0
	for _, m := range marks {
		if m.Kind == "checkpoint" {
			checkpoints++
		}
	}
	oldest := slices.IndexFunc(marks, func(m Mark) bool { return (m.Kind == "checkpoint") == (checkpoints > maxMarks/2) })
	return slices.Delete(marks, oldest, oldest+1)
}
