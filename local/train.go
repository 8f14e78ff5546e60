package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/worker"
)

// Training says how Train runs a job. Every field may be left out.
type Training struct {
	// Dir gets the checkpoints and the model, and is runs/NAME by default. A run
	// that it already holds is resumed, unless Fresh sets that run aside.
	Dir   string
	Fresh bool
	// Cache is the folder of the data cache. The default is the user's.
	Cache string
	// Threads changes speed only. The default is every core.
	Threads int
	// See is passed the job's events, one at a time. Training does not wait for it.
	See func(*pb.Event)
}

// Trained is a finished job.
type Trained struct {
	*pb.Result
	// Model is the path of the exported model, for predict.Load.
	Model string
}

// Train seals a job and runs it within this process, to the digest and the folder that `coord run` gives.
// When ctx ends in training, the job checkpoints and stops, and a later call resumes it. The error then
// wraps ErrInterrupted, or context.DeadlineExceeded. That of a job that fails is a *client.Failure.
func Train(ctx context.Context, file *job.File, t Training) (*Trained, error) {
	if t.Threads < 0 {
		return nil, fmt.Errorf("the training has %d threads: give 1 or more, or 0 for every core", t.Threads)
	}
	cache, err := data.OpenCache(t.Cache)
	if err != nil {
		return nil, err
	}
	spec, err := file.Seal(ctx, cache, "")
	if err != nil {
		return nil, err
	}
	config := Config{
		Spec: spec, Cache: cache, Dir: cmp.Or(t.Dir, filepath.Join("runs", spec.Name)), Fresh: t.Fresh,
		Workers: max(1, spec.Workers.Min), Threads: t.Threads, See: t.See,
	}
	result, err := Run(ctx, config)
	if err != nil {
		return nil, err
	}
	return &Trained{result, filepath.Join(config.Dir, ModelName)}, nil
}

// superviseHere is supervise with workers that are goroutines.
func (config *Config) superviseHere(ctx context.Context, c *cluster) (*pb.Result, error) {
	if config.Chaos > 0 || len(config.Faults) > 0 {
		return nil, errors.New("faults strike only processes: set Command, or leave them out")
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer config.startWorkers(c, giveUp)()
	// The supervisor counts only processes, so it must not miss any.
	supervised, spec := *config, *config.Spec
	supervised.Spec, spec.Workers.Min = &spec, 0
	result, err := supervise(ctx, &supervised, c, false)
	if failure, ok := errors.AsType[*client.Failure](context.Cause(ctx)); ok && err != nil {
		return nil, failure
	}
	return result, err
}

// startWorkers runs the workers as goroutines, until stop is called. It tells failed of one that gives up.
func (config *Config) startWorkers(c *cluster, failed func(error)) (stop func()) {
	ctx, leave := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for slot := range config.Workers {
		running.Go(func() {
			if err := worker.Run(ctx, worker.Config{
				Join: []string{c.address}, Token: config.Token, ID: worker.NewID(fmt.Sprint("w", slot)),
				Threads: config.Threads, Cache: config.Cache, Log: logs.New(c.log, zap.InfoLevel),
			}); err != nil {
				failed(&client.Failure{Err: fmt.Errorf("the worker has stopped: %w", err)})
			}
		})
	}
	return func() { leave(); running.Wait() }
}
