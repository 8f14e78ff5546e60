package history

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/checkpoint"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

func ring(generation, step int64, reason string, ids ...string) *pb.Event {
	r := &pb.RingEvent{Generation: generation, Step: step, Reason: reason}
	for _, id := range ids {
		r.Workers = append(r.Workers, &pb.Seat{Id: id})
	}
	return &pb.Event{Kind: &pb.Event_Ring{Ring: r}}
}

// points has one for each step, a second apart.
func points(steps ...int64) *pb.Event {
	p := &pb.ProgressEvent{}
	for i, step := range steps {
		p.Curve = append(p.Curve, &pb.Point{Step: step, Samples: 10 * step, Loss: 1 / float64(step), Seconds: float64(i + 1)})
	}
	return &pb.Event{Kind: &pb.Event_Progress{Progress: p}}
}

func eval(step int64, metrics map[string]float64) *pb.Event {
	return &pb.Event{Kind: &pb.Event_Eval{Eval: &pb.Evaluation{Step: step, Epoch: step / 2, Eval: metrics}}}
}

func after(events ...*pb.Event) *History {
	h := &History{Format: format}
	for _, event := range events {
		h.add(event)
	}
	return h
}

func stepsOf[T stepped](curve []T) (steps []int64) {
	for _, item := range curve {
		steps = append(steps, item.step())
	}
	return steps
}

func TestNoStepIsDrawnTwice(t *testing.T) {
	trained := []*pb.Event{ring(1, 0, "start", "a", "b"), points(1, 2), eval(2, nil), points(3, 4), eval(4, nil)}
	for _, test := range []struct {
		then       []*pb.Event
		want, mark string
	}{
		{[]*pb.Event{ring(2, 2, "rollback", "a", "b"), points(3)}, "[1 2 3] [2]", "recovery replicas diverged: ring 2 has 2 workers"},
		{[]*pb.Event{ring(2, 2, "lost", "a"), points(3)}, "[1 2 3] [2 4]", "recovery a worker was lost: ring 2 has 1 worker, without b"},
		{[]*pb.Event{ring(2, 4, "join", "a", "b", "c"), eval(4, nil), points(5)}, "[1 2 3 4 5] [2 4]", "ring join: ring 2 has 3 workers"},
		{[]*pb.Event{ring(1, 0, "start", "a", "b"), points(4, 5)}, "[1 2 3 4 5] [2 4]", "leader a new leader adopted ring 1"},
	} {
		h := after(slices.Concat(trained, test.then)...)
		last := h.Timeline[len(h.Timeline)-1]
		if got := fmt.Sprint(stepsOf(h.Curve), stepsOf(h.Evaluations)); got != test.want || last.Kind+" "+last.Text != test.mark {
			t.Errorf("got %s and %+v, want %s and %q", got, last, test.want, test.mark)
		}
	}
}

func TestALongJobsHistoryIsBoundedAndEven(t *testing.T) {
	const steps = 100_000
	h := after(&pb.Event{Kind: &pb.Event_Warning{Warning: &pb.WarningEvent{Message: strings.Repeat("é", 1<<20)}}})
	for step := int64(1); step <= steps; step++ {
		h.add(points(step))
		h.add(eval(step, map[string]float64{fmt.Sprint("metric", step): math.Pi}))
		if step%100 == 0 {
			h.add(&pb.Event{Kind: &pb.Event_Checkpoint{Checkpoint: &pb.CheckpointEvent{Step: step}}})
		}
	}
	for _, kept := range [][]int64{stepsOf(h.Curve), stepsOf(h.Evaluations)} {
		if len(kept) > maxPoints || kept[0] != 1 || kept[len(kept)-1] != steps {
			t.Fatalf("%d points are kept, from step %d to %d", len(kept), kept[0], kept[len(kept)-1])
		}
		for i := range kept[1:] {
			if gap := kept[i+1] - kept[i]; gap < 1 || gap > steps/200 {
				t.Fatalf("step %d follows step %d", kept[i+1], kept[i])
			}
		}
	}
	if len(h.Timeline) != maxMarks || h.Timeline[0].Kind != "warning" {
		t.Errorf("the timeline has %d marks, from a %s", len(h.Timeline), h.Timeline[0].Kind)
	}
	if file, err := json.Marshal(h); err != nil || len(file) > 1<<20 {
		t.Errorf("the file has %d bytes: %v", len(file), err)
	}
}

func TestCSVHoldsOnlyNumbersUnderHarmlessNames(t *testing.T) {
	h := after(points(1, 2), eval(2, map[string]float64{"loss": -0.5}), eval(4, map[string]float64{"loss": math.Inf(1), `=A1,"x"`: 3}))
	file, err := json.Marshal(h)
	if h = new(History); err != nil || json.Unmarshal(file, h) != nil {
		t.Fatalf("%s: %v", file, err)
	}
	want := `step,samples,seconds,loss,epoch,eval_loss,"eval_=A1,""x"""
1,10,1,1,,,
2,20,2,0.5,1,-0.5,
4,,,,2,,3
`
	if got := string(h.CSV()); got != want {
		t.Errorf("got\n%s", got)
	}
}

// The file is never rewritten: every later release must read it.
func TestFormat1StillOpens(t *testing.T) {
	store, err := checkpoint.OpenStore(t.Context(), "testdata")
	if err != nil {
		t.Fatal(err)
	}
	h, err := Load(t.Context(), store, "format1/")
	if err != nil {
		t.Fatal(err)
	}
	if csv := string(h.CSV()); len(h.Curve) != 5 || !strings.HasPrefix(csv, CSVHeader+",eval_accuracy,eval_loss\n1,64,") || h.Timeline[len(h.Timeline)-1].Kind != "done" {
		t.Errorf("got %+v", h)
	}
}
