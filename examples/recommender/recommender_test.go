package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/data/datatest"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/local"
	"github.com/lockstep/lockstep/model/modeltest"
	"github.com/lockstep/lockstep/predict"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// asWorker is the argument by which the chaos test starts this binary as a worker.
const asWorker = "local-worker"

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == asWorker {
		main()
		return
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestTheModelConforms(t *testing.T) { modeltest.Run(t, "ratings.yaml") }

func TestTheSourceConforms(t *testing.T) {
	datatest.Run(t, "synthetic_ratings: {users: 30, items: 20}")
}

func train(t *testing.T, sets ...string) *local.Trained {
	return must(local.Train(t.Context(), must(job.Load("ratings.yaml", sets)), local.Training{Dir: t.TempDir(), Cache: t.TempDir()}))
}

func TestItBeatsTheMeanOnHeldOutRatings(t *testing.T) {
	trained := train(t)
	// The ratings' deviation is the error of always guessing their mean.
	mean := must(predict.Load(trained.Model)).Schema().LabelScale
	t.Logf("the held-out error is %.3f stars, and the ratings' deviation %.3f", trained.Eval["rmse"], mean)
	if trained.Eval["rmse"] > 0.55*mean {
		t.Error("it has learned too little")
	}
}

// The job has no end, so it is sure to meet the faults. Once it has, it is stopped and given one.
func TestChaosChangesNoBit(t *testing.T) {
	cache := must(data.OpenCache(t.TempDir()))
	seal := func(sets ...string) *job.Spec {
		return must(must(job.Load("ratings.yaml", sets)).Seal(t.Context(), cache, ""))
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	faults, saved := map[string]int{}, int64(0)
	config := local.Config{
		Spec: seal("epochs=1e9"), Cache: cache, Dir: t.TempDir(), Command: []string{must(os.Executable()), asWorker},
		Workers: 3, Chaos: 200 * time.Millisecond, DeadAfter: 300 * time.Millisecond,
		See: func(event *pb.Event) {
			if fault := event.GetFault(); fault.GetStep() > 0 {
				faults[fault.Kind]++
			}
			if event.GetProgress() != nil && faults["kill"] >= 3 && faults["freeze"] >= 2 {
				stop()
			}
			saved = max(saved, event.GetCheckpoint().GetStep())
		},
	}
	if _, err := local.Run(ctx, config); !errors.Is(err, local.ErrInterrupted) || saved == 0 {
		t.Fatalf("got %v, with a checkpoint at step %d", err, saved)
	}
	length := []string{"epochs=null", fmt.Sprint("steps=", saved+10)}
	config.Spec, config.Chaos, config.See = seal(length...), 0, nil
	struck, calm := must(local.Run(t.Context(), config)), train(t, length...)
	t.Logf("after the faults %v, step %d has the digest %s", faults, struck.Step, struck.Digest)
	if struck.Digest != calm.Digest || struck.StepsRun >= struck.Step {
		t.Errorf("the run that resumed after the faults gives %v, and one worker %v", struck, calm.Result)
	}
}
