package data

import (
	"io/fs"
	"math"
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
	// aboutToOpen does the same when the user asks for an empty cache.
	aboutToOpen = 10 * time.Second
	// abandoned is how long a partial file may lie unwritten before its writer is taken for dead.
	abandoned = time.Hour
)

// trim removes the least recently used entries until the cache is within its limit,
// sparing those in use, and clears away what they and killed writers left.
// What it cannot remove now, it tries again after the next addition.
func (c *Cache) trim() { c.trimTo(c.limit, recentUse) }

// Usage describes a cache.
type Usage struct {
	Dir     string `json:"dir"`
	Entries int    `json:"entries"`
	Bytes   uint64 `json:"bytes"`
	Limit   uint64 `json:"limit_bytes"`
}

// Usage returns where the cache is and how full.
func (c *Cache) Usage() Usage { return c.trimTo(math.MaxUint64, 0) }

// Clear removes all entries but those that a job has open or is about to open, and returns what is left.
func (c *Cache) Clear() Usage { return c.trimTo(0, aboutToOpen) }

func (c *Cache) trimTo(limit uint64, spared time.Duration) Usage {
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
	left := len(entries)
	for _, entry := range entries {
		if size <= limit || time.Since(entry.ModTime()) < spared {
			break
		}
		if removeUnlessOpen(filepath.Join(c.dir, entry.Name())) {
			size, left = size-uint64(entry.Size()), left-1
		}
	}
	return Usage{c.Dir(), left, size, c.limit}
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
