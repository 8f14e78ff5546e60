package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/internal/history"
	"github.com/lockstep/lockstep/internal/home"
	"github.com/lockstep/lockstep/job"
)

// ModelName is the file in a run's folder that holds the finished model.
const ModelName = "model.safetensors"

const (
	logName     = "log"
	metricsName = "metrics.csv"
	// asideName holds the runs that were set aside, each in a folder that can be run again.
	asideName = "previous"
)

func inspect(ctx context.Context, folder string) (job.Saved, error) {
	store, err := checkpoint.OpenStore(ctx, folder)
	if err != nil {
		return job.Saved{}, err
	}
	defer func() { _ = store.Close() }()
	return job.Inspect(ctx, store, "")
}

// claimDir makes sure that the job may run in its folder. The coordinator would
// refuse it too, but only after etcd had changed the folder by opening it.
func (c *Config) claimDir(ctx context.Context) error {
	address := filepath.Join(c.Dir, home.Address)
	if line, err := home.Read(address); err == nil {
		if _, err := netip.ParseAddrPort(line); err != nil {
			return foreign(address)
		}
	}
	metrics := filepath.Join(c.Dir, metricsName)
	if text, err := home.Read(metrics); err == nil && text != "" && !strings.HasPrefix(strings.TrimPrefix(text, "\ufeff"), history.CSVHeader) {
		return foreign(metrics)
	}
	if c.Fresh {
		return setAside(c.Dir)
	}
	saved, err := inspect(ctx, filepath.Join(c.Dir, home.Checkpoints))
	if err != nil || saved.Spec == nil {
		return err
	}
	if c.Spec.From != "" && c.Spec.From != saved.Spec.From {
		return setAside(c.Dir)
	}
	if err := c.Spec.Continues(saved.Spec, saved.Good.Step); err != nil {
		return fmt.Errorf("%s: %w", c.Dir, err)
	}
	return nil
}

func foreign(path string) error {
	return fmt.Errorf("the run would replace %s, which Lockstep did not write: move it, or choose another --dir", path)
}

// saveMetrics writes out the history that the coordinator has left in the store.
func (c *Config) saveMetrics(ctx context.Context, store *checkpoint.Store) error {
	h, err := history.Load(context.WithoutCancel(ctx), store, "")
	if err != nil || len(h.Timeline) == 0 {
		return err
	}
	return checkpoint.WriteFile(filepath.Join(c.Dir, metricsName), bytes.NewReader(h.CSV()))
}

// setAside moves the run in dir, and nothing else that is there, out of the way.
func setAside(dir string) error {
	entries := slices.DeleteFunc([]string{home.Etcd, home.Checkpoints, ModelName, metricsName, logName}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return errors.Is(err, fs.ErrNotExist)
	})
	if len(entries) == 0 {
		return nil
	}
	aside := filepath.Join(dir, asideName, time.Now().Format("2006-01-02T15.04.05.000"))
	err := os.MkdirAll(aside, 0o755)
	for _, name := range entries {
		if err == nil {
			err = os.Rename(filepath.Join(dir, name), filepath.Join(aside, name))
		}
	}
	if err != nil {
		return fmt.Errorf("cannot set the old run aside: %w", err)
	}
	return nil
}

// FindCheckpoint returns where a run's checkpoint is now. Starting from it sets
// it aside with its run, and the same command must still resume the new run.
// Its name holds its digest, so no other can be taken for it.
func FindCheckpoint(path string) string {
	folder, name := filepath.Split(path)
	if _, err := os.Stat(path); err == nil || filepath.Base(folder) != home.Checkpoints {
		return path
	}
	aside := filepath.Join(folder, "..", asideName)
	runs, _ := os.ReadDir(aside)
	for _, run := range runs {
		moved := filepath.Join(aside, run.Name(), home.Checkpoints, name)
		if _, err := os.Stat(moved); err == nil {
			return moved
		}
	}
	return path
}
