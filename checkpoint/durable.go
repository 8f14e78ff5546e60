package checkpoint

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
)

// partialName matches the files that WriteFile has not yet published.
var partialName = regexp.MustCompile(`\.[A-Z2-7]{26,}\.partial$`)

// WriteFile replaces the file at path with the content of r, making its folder if need be.
// Whenever the process or machine stops, the path holds the old content or the new;
// once WriteFile has returned nil, the new.
func WriteFile(path string, r io.Reader) error {
	if err := writeFile(path, r); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func writeFile(path string, r io.Reader) error {
	folder := filepath.Dir(path)
	partial := path + "." + rand.Text() + ".partial"
	f, err := create(partial)
	if err != nil {
		return err
	}
	if err = fill(f, r); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial)
		return err
	}
	return syncFolder(folder)
}

// create makes a new file and its folder, which a Store may remove at any moment while it is empty.
func create(path string) (f *os.File, err error) {
	const tries = 10
	for range tries {
		if err = makeFolder(filepath.Dir(path)); err == nil {
			f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return f, err
}

// makeFolder is os.MkdirAll, but the new folders survive a power cut.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(parent)
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	err = folder.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // some network file systems have no such operation
	}
	return errors.Join(err, folder.Close())
}

// removePartials removes what killed writers left in a store's folder and its subfolders.
// It is only tidying: a partial file that stays is never listed.
func removePartials(folder string) {
	for _, pattern := range []string{"*.partial", "*/*.partial"} {
		names, _ := fs.Glob(os.DirFS(folder), pattern)
		for _, name := range names {
			if partialName.MatchString(name) {
				_ = os.Remove(filepath.Join(folder, name))
			}
		}
	}
}
