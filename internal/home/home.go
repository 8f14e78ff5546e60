// Package home is a coordinator's folder: its lock, and the address and token that clients find there.
package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/lockstep/lockstep/internal/trust"
)

// The entries of the folder.
const (
	Etcd        = "etcd"
	Checkpoints = "checkpoints"
	Token       = "token"
	Address     = "address"
	HTTPAddress = "http-address"
)

// Lock makes dir and claims it until unlock is called or the process ends, however it ends.
func Lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("cannot use %s (%w): choose another --dir", dir, err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock %s (%w): choose another --dir", dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("%s is in use by another coord: stop that one, or choose another --dir", dir)
	}
	return func() { _ = lock.Unlock() }, nil
}

// Read returns the one line in a file.
func Read(path string) (string, error) {
	content, err := os.ReadFile(path)
	return strings.TrimSpace(string(content)), err
}

// Write replaces a file with one line that only its owner can read.
func Write(path, line string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(path, []byte(line+"\n"), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// EnsureToken returns the token in a file, which it first generates if need be.
// Coordinators that start together on one file get the same token.
func EnsureToken(path string) (string, error) {
	if token, err := Read(path); !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token := trust.NewToken()
	draft := fmt.Sprintf("%s.%.8s", path, trust.NewToken())
	if err := Write(draft, token); err != nil {
		return "", fmt.Errorf("cannot save a new token: %w", err)
	}
	defer func() { _ = os.Remove(draft) }()
	if err := os.Link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("cannot save a new token: %w", err)
	}
	return Read(path)
}
