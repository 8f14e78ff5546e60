package job

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/lockstep/lockstep/checkpoint"
)

// Saved is what an earlier run left in one folder of a store.
type Saved struct {
	// Checkpoints lists the files, oldest first.
	Checkpoints []SavedCheckpoint
	// Good is the newest that can be read, and Spec the job that wrote it. Spec is nil if none can.
	Good SavedCheckpoint
	Spec *Spec
	// Damaged lists those newer than Good.
	Damaged []SavedCheckpoint
}

// SavedCheckpoint is one file in a store.
type SavedCheckpoint struct {
	Step   int64
	Digest string
	// Err says why it is damaged.
	Err error
}

// Inspect lists the checkpoints under a prefix of the store, and reads them, newest first, until one is good.
func Inspect(ctx context.Context, store *checkpoint.Store, folder string) (Saved, error) {
	keys, err := store.List(ctx, folder)
	if err != nil {
		return Saved{}, err
	}
	var saved Saved
	for _, key := range keys {
		if step, digest, ok := checkpoint.ParseKey(key); ok && key == folder+checkpoint.Key(step, digest) {
			saved.Checkpoints = append(saved.Checkpoints, SavedCheckpoint{Step: step, Digest: digest})
		}
	}
	for _, c := range slices.Backward(saved.Checkpoints) {
		file, err := c.Read(ctx, store, folder)
		if err != nil {
			return Saved{}, err
		}
		_, info, err := checkpoint.DecodeAs(file, c.Digest)
		if err != nil {
			c.Err = err
			saved.Damaged = append(saved.Damaged, c)
			continue
		}
		if saved.Spec, err = Unmarshal(info.Job); err != nil {
			return Saved{}, fmt.Errorf("checkpoint %s: %w", checkpoint.Key(c.Step, c.Digest), err)
		}
		saved.Good = c
		break
	}
	return saved, nil
}

// Read returns the file's content.
func (c SavedCheckpoint) Read(ctx context.Context, store *checkpoint.Store, folder string) ([]byte, error) {
	r, size, err := store.Open(ctx, folder+checkpoint.Key(c.Step, c.Digest))
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	file := make([]byte, size)
	_, err = io.ReadFull(r, file)
	return file, err
}
