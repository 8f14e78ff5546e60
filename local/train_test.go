package local

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/predict"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const digitsTable = "../examples/data/digits.csv.gz"

func digitsJob(t *testing.T, keys string) *job.File {
	t.Helper()
	file, err := job.Parse(fmt.Sprintf("{data: {train: {table: %s, label: digit}}, %s}", digitsTable, keys))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAnInterruptedTrainingResumesToTheSameDigest(t *testing.T) {
	const keys = "model: {layers: [{dense: 10}]}, batch: 32, "
	training := Training{Dir: t.TempDir(), Cache: t.TempDir()}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var saved int64
	training.See = func(event *pb.Event) {
		if event.GetProgress() != nil {
			interrupt()
		}
		saved = max(saved, event.GetCheckpoint().GetStep())
	}
	if _, err := Train(ctx, digitsJob(t, keys+"steps: 1e12"), training); !errors.Is(err, ErrInterrupted) || saved == 0 {
		t.Fatalf("got %v, with a checkpoint at step %d", err, saved)
	}

	length := fmt.Sprint("steps: ", saved+20)
	training.See = nil
	resumed, err := Train(t.Context(), digitsJob(t, keys+length), training)
	if err != nil {
		t.Fatal(err)
	}
	whole, err := Train(t.Context(), digitsJob(t, keys+length+", workers: {min: 3}"), Training{Dir: t.TempDir(), Cache: training.Cache})
	if err != nil {
		t.Fatal(err)
	}
	if resumed.Digest != whole.Digest || resumed.StepsRun != 20 {
		t.Errorf("the resumed run gives %v, and a whole one on three workers %v", resumed, whole)
	}
	if _, err := predict.Load(resumed.Model); err != nil {
		t.Error(err)
	}
}

type outOfBounds struct{}

func init() { model.Register("out_of_bounds", outOfBounds{}) }

func (outOfBounds) Task() data.Task { return data.Classification }

func (outOfBounds) Declare(*data.Schema) ([]model.Parameter, error) {
	return []model.Parameter{{Name: "w", Shape: []int{2}}}, nil
}

func (outOfBounds) Compute(s *model.Shard) (model.Loss, error) {
	s.Gradient("w")[2]++
	return model.Loss{Weight: 1}, nil
}

func TestAPlugInsPanicFailsTheJobAndNotTheProgram(t *testing.T) {
	_, err := Train(t.Context(), digitsJob(t, "model: out_of_bounds, steps: 1"), Training{Dir: t.TempDir(), Cache: t.TempDir()})
	failure, ok := errors.AsType[*client.Failure](err)
	if !ok || !strings.Contains(failure.Error(), `the model "out_of_bounds" panicked: runtime error: index out of range [2] with length 2`) ||
		!strings.Contains(failure.Error(), "train_test.go") {
		t.Errorf("got %v", err)
	}
}

func TestParseLocatesAMistake(t *testing.T) {
	for text, want := range map[string]string{"epochs: 1\nbtach: 3": `job:2: btach: unknown key "btach": did you mean "batch"?`, "job.yaml": "Load takes a path"} {
		if _, err := job.Parse(text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
