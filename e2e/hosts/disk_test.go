//go:build hosts && linux

package hosts

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// smallDisk returns a folder that is a file system of its own, and what fills it and frees it again.
func smallDisk(t *testing.T) (folder string, fill func() (free func())) {
	folder = t.TempDir()
	harness.Check(t, syscall.Mount("tmpfs", folder, "tmpfs", 0, "size=32m"))
	t.Cleanup(func() { harness.Check(t, syscall.Unmount(folder, syscall.MNT_DETACH)) })
	return folder, func() func() {
		ballast := filepath.Join(folder, "ballast")
		if err := os.WriteFile(ballast, make([]byte, 33<<20), 0o644); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
		return func() { harness.Check(t, os.Remove(ballast)) }
	}
}

// As by default, the embedded etcd shares the disk with the store.
func TestAFullDiskHoldsBackOnlyCheckpoints(t *testing.T) {
	t.Parallel()
	disk, fill := smallDisk(t)
	m := harness.NewShell(t).With("LOCKSTEP_TOKEN="+rand.Text(), "LOCKSTEP_ADDR=127.0.0.1").NewMachine()
	m.Job = append(m.Job, "--set", "checkpoint={every: 1s, keep: 50}") // so that no deletion makes room
	serve := m.Coord("serve", "--dir", disk)
	m.Coord("worker", "--threads", "1")
	job := m.SubmitEndless()
	job.Await("checkpoint")

	free := fill()
	job.Await("warning", func(e drive.Event) bool { return strings.Contains(e.Message, syscall.ENOSPC.Error()) })
	before := m.Status()
	// Each change of the ring is a write to etcd.
	for range 3 {
		joiner := m.Coord("worker", "--threads", "1")
		job.Trains(2)
		joiner.End()
		job.Trains(1)
	}
	m.Coord("export", "digits", filepath.Join(t.TempDir(), "model.safetensors")).Exits(0)
	if now := m.Status(); now.Step <= before.Step || now.Checkpoint.Step != before.Checkpoint.Step {
		t.Errorf("a full disk took the job from %+v to %+v", before, now)
	}
	m.Coord("serve", "--dir", filepath.Join(disk, "another"), "--listen", "127.0.0.1:0").Exits(2, "room on its disk")

	free()
	job.Await("checkpoint", func(e drive.Event) bool { return e.Step > before.Step })
	m.Finish()
	if left, _ := filepath.Glob(filepath.Join(disk, "checkpoints", "*", "*.safetensors.*")); len(left) > 0 {
		t.Errorf("the writes that failed left %q", left)
	}

	// etcd's reserve does not hold the snapshot that it saves every few hundred writes.
	free = fill()
	m.Coord("submit", m.Job[0], "--set", "workers.min=2", "--set", "name=waits").Exits(0)
	for orders := 0; !strings.Contains(serve.Stderr(), "etcd has stopped") && orders < 1000; orders++ {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // the last would look for a leader for 10 s
		_, _ = m.Coord([]string{"pause", "resume"}[orders%2], "waits").Wait(ctx)
		cancel()
	}
	serve.Exits(1, "the embedded etcd has stopped", syscall.ENOSPC.Error(), "has room")
	free()
	m.Coord("serve", "--dir", disk).Logs("\tleading", 1)
	harness.WantPhrases(t, m.Coord("status").Exits(0).Stdout(), "waits", "done")
}
