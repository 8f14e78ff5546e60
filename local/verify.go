package local

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/client"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/train"
)

// Replay is the result of training from one checkpoint to the next.
type Replay struct {
	From   int64  `json:"from"`
	Step   int64  `json:"step"`
	Digest string `json:"digest"`
	// Replayed differs from Digest if the run, or this machine, has a fault.
	Replayed string `json:"replayed"`
}

// Verify replays the run in dir on this process alone, from its oldest kept
// checkpoint, or from step 0 if it has only one or fromStart is set. It passes each
// Replay to see, and returns a *client.Failure at the first checkpoint that differs.
// dir is the folder of a run, or of a job's checkpoints.
func Verify(ctx context.Context, dir string, cache *data.Cache, fromStart bool, see func(Replay)) error {
	folder := filepath.Join(dir, home.Checkpoints)
	if _, err := os.Stat(folder); err != nil {
		folder = dir
	}
	if _, err := os.Stat(folder); err != nil {
		return fmt.Errorf("%w: give the --dir of a run", err)
	}
	store, err := checkpoint.OpenStore(ctx, folder)
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	saved, err := job.Inspect(ctx, store, "")
	switch {
	case err != nil:
		return err
	case len(saved.Damaged) > 0:
		return damagedFailure(saved.Damaged[0], saved.Damaged[0].Err)
	case saved.Spec == nil:
		return fmt.Errorf("%s holds no checkpoint: give the --dir of a run", dir)
	}
	parts, err := job.BuildContext(ctx, saved.Spec, cache, runtime.GOMAXPROCS(0))
	if err != nil && !slices.ContainsFunc(saved.Spec.Files(), func(id string) bool { return !cache.Has(id) }) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w (`coord check` on its job file prepares the data)", err)
	}
	defer func() { _ = parts.Close() }()
	if probe, err := parts.Probe(ctx); err != nil {
		return err
	} else if probe != saved.Spec.Probe {
		return fmt.Errorf("the run was trained with %q, and this machine has %q, so a replay would differ without any fault: verify it where it was trained, with the same --python", saved.Spec.Probe, probe)
	}
	trainer, err := train.New(parts)
	if err != nil {
		return err
	}

	for i, c := range saved.Checkpoints {
		file, err := c.Read(ctx, store, "")
		if err != nil {
			return err
		}
		state, _, err := checkpoint.DecodeAs(file, c.Digest)
		if err != nil {
			return damagedFailure(c, err)
		}
		if i == 0 && !fromStart && len(saved.Checkpoints) > 1 {
			trainer.State().CopyFrom(state)
			continue
		}
		replay := Replay{From: trainer.State().Step, Step: c.Step, Digest: c.Digest}
		if _, err := trainer.Run(ctx, allreduce.Alone(saved.Spec.Shards), train.Unwatched{}, c.Step); err != nil {
			return &client.Failure{Err: err}
		}
		replay.Replayed = trainer.State().Digest()
		see(replay)
		if replay.Replayed != c.Digest {
			return &client.Failure{Err: fmt.Errorf(
				"the run has digest %s at step %d, but its replay from step %d gives %s: a worker, or this machine, is faulty; delete the checkpoints from that step on, and run the job again",
				c.Digest, c.Step, replay.From, replay.Replayed)}
		}
	}
	return nil
}

func damagedFailure(c job.SavedCheckpoint, err error) error {
	return &client.Failure{Err: fmt.Errorf("checkpoint %s is damaged: %w", checkpoint.Key(c.Step, c.Digest), err)}
}
