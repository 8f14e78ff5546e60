package data

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// recentUse protects an entry between being prepared or fetched and being opened.
	recentUse = 5 * time.Minute
	// abandoned is how long a partial file may lie unwritten before its writer is taken for dead.
	abandoned = time.Hour
)

// trim removes the least recently used entries until the cache is within its limit,
// sparing those in use, and clears away what they and killed writers left.
// What it cannot remove now, it tries again after the next addition.
func (c *Cache) trim() {
	names, _ := os.ReadDir(c.dir)
	var entries []fs.FileInfo
	var size uint64
	for _, name := range names {
		info, err := name.Info()
		switch {
		case err != nil:
		case filepath.Ext(name.Name()) == entrySuffix:
			entries = append(entries, info)
			size += uint64(info.Size())
		case time.Since(info.ModTime()) > abandoned && c.isLitter(name.Name()):
			_ = os.Remove(filepath.Join(c.dir, name.Name()))
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, entry := range entries {
		if size <= c.limit || time.Since(entry.ModTime()) < recentUse {
			return
		}
		if removeUnlessOpen(filepath.Join(c.dir, entry.Name())) {
			size -= uint64(entry.Size())
		}
	}
}

// isLitter reports whether name is a partial file, or a note about an entry that is gone.
func (c *Cache) isLitter(name string) bool {
	var id string
	switch suffix := filepath.Ext(name); suffix {
	case sumSuffix:
		id = strings.TrimSuffix(name, suffix)
	case recipeSuffix:
		id = c.note(name)
	default:
		return suffix == partialSuffix
	}
	_, err := os.Stat(c.entryPath(id))
	return err != nil
}

func removeUnlessOpen(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	return syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != syscall.EWOULDBLOCK && os.Remove(path) == nil
}
