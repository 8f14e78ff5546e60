package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/lockstep/lockstep/checkpoint"
)

const (
	// FileName is a history's name in its job's folder.
	FileName = "history.json"
	format   = 1
	// maxFile is several times the largest history.
	maxFile = 8 << 20
)

var (
	errDamaged = errors.New("is damaged")
	errNewer   = errors.New("is of a newer format: upgrade Lockstep")
)

// Load reads the history in a job's folder. It is empty if there is none.
func Load(ctx context.Context, store *checkpoint.Store, folder string) (*History, error) {
	r, _, err := store.Open(ctx, folder+FileName)
	if errors.Is(err, fs.ErrNotExist) {
		return &History{Format: format}, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	file, err := io.ReadAll(io.LimitReader(r, maxFile))
	if err != nil {
		return nil, err
	}
	// Unmarshal goes on past a field of another type, so the format is known even then.
	var h History
	switch err := json.Unmarshal(file, &h); {
	case h.Format > format:
		return nil, fmt.Errorf("%s%s %w", folder, FileName, errNewer)
	case err != nil || h.Format < 1:
		return nil, fmt.Errorf("%s%s %w", folder, FileName, errDamaged)
	}
	return &h, nil
}

func (h *History) save(ctx context.Context, store *checkpoint.Store, folder string) error {
	file, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return store.Put(ctx, folder+FileName, bytes.NewReader(file))
}
