package etcd

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap/zapcore"
)

const (
	// headroom is the disk that is held for the database to grow into.
	headroom    = 1 << 20
	roomToStart = 2*walSegment + headroom
)

// checkRoom comes first, since etcd would panic on a goroutine of its own, or pass for damaged.
func checkRoom(dir string) error {
	if err := os.MkdirAll(dir, fileutil.PrivateDirMode); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, "room")
	if err != nil {
		return err
	}
	return errors.Join(os.Remove(f.Name()), fileutil.Preallocate(f, roomToStart, false), f.Close())
}

// reserve lets etcd ride out a disk that checkpoints have filled. It does as much for its own log, but its database is sparse.
// A failure changes nothing. macOS copies on write, so no space can be held there.
func (s *server) reserve() {
	if runtime.GOOS != "linux" {
		return
	}
	if f, err := os.OpenFile(datadir.ToBackendFileName(s.etcd.Config().Dir), os.O_WRONLY, 0); err == nil {
		_ = fileutil.Preallocate(f, s.etcd.Server.Backend().Size()+headroom, false)
		_ = f.Close()
	}
}

// fatality is told when etcd cannot go on, which is nearly always after a write has failed.
type fatality struct {
	dir     string
	started atomic.Bool
}

// OnWrite must not return. Embed recovers a panic, but later ones are on etcd's own goroutines, and would end the process with no advice.
func (f *fatality) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	cause := entry.Message
	for _, field := range fields {
		if err, ok := field.Interface.(error); ok {
			cause += ": " + err.Error()
		}
	}
	if !f.started.Load() {
		panic(cause)
	}
	_, _ = fmt.Fprintf(os.Stderr, "the embedded etcd has stopped (%s): see that the disk of %s works and has room, and start again; jobs then resume\n", cause, f.dir)
	os.Exit(1)
}
