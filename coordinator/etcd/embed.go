package etcd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
)

const (
	// embeddedLeaseSeconds is a day: an embedded etcd has no other candidate to hand over to.
	embeddedLeaseSeconds = 24 * 60 * 60
	startTimeout         = time.Minute
	// walSegment replaces etcd's 64 MB, which it would reserve twice in every run's folder.
	walSegment = 1 << 20
	// keptHistory is the revisions, and the raft entries, that outlive a compaction.
	// Nothing reads old ones, and they are all that would make memory and the folder grow.
	keptHistory = 200
	compactEach = 10 * time.Second
)

var shrinkWAL sync.Once

// server is an embedded etcd.
type server struct {
	etcd *embed.Etcd
	stop context.CancelFunc
}

// Embed starts an etcd server that keeps its data in dir and listens on no port.
// The caller must see to it that no other process uses dir.
func Embed(dir string, log *zap.Logger) (ledger *Ledger, err error) {
	damaged := func(cause any) error {
		return fmt.Errorf("the embedded etcd cannot start (%v): if %s is damaged, delete it; jobs resume from their checkpoints when submitted again", cause, dir)
	}
	// etcd reports a damaged folder by a fatal log entry or a panic.
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	if err := checkRoom(dir); err != nil {
		return nil, fmt.Errorf("the embedded etcd cannot start (%w): it needs to write in %s, and %d MiB of room on its disk", err, dir, roomToStart>>20)
	}
	if err := readThrough(datadir.ToBackendFileName(dir)); err != nil {
		return nil, damaged(err)
	}
	shrinkWAL.Do(func() { wal.SegmentSizeBytes = walSegment })
	config := embed.NewConfig()
	config.Dir = dir
	config.ListenClientUrls, config.ListenPeerUrls = nil, nil
	// A lone node has nobody to wait for, and elects itself after a few short ticks.
	config.TickMs, config.ElectionMs = 5, 25
	config.SnapshotCount, config.SnapshotCatchUpEntries = keptHistory, keptHistory
	config.MaxWalFiles = 2
	fatal := &fatality{dir: dir}
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(log.Named("etcd").WithOptions(zap.IncreaseLevel(zap.DPanicLevel), zap.WithFatalHook(fatal), zap.WithPanicHook(fatal)))
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, damaged(err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-time.After(startTimeout):
		etcd.Close()
		return nil, damaged(errors.New("it is not ready after a minute"))
	}
	fatal.started.Store(true)
	ctx, stop := context.WithCancel(context.Background())
	ledger = &Ledger{client: v3client.New(etcd.Server), server: &server{etcd: etcd, stop: stop}}
	ledger.server.reserve()
	go ledger.compact(ctx)
	return ledger, nil
}

// readThrough visits every record of etcd's database, if there is one. etcd opens
// it on a goroutine of its own, where the panic over a damaged one cannot be recovered.
func readThrough(path string) error {
	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return nil
	}
	// The file is mapped into memory, so a truncated one faults.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: startTimeout})
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	return db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}

// compact drops old revisions more often than etcd's own compactor, which waits five minutes.
func (l *Ledger) compact(ctx context.Context) {
	ticker := time.NewTicker(compactEach)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			// It fails when nothing was written since the last one.
			_, _ = l.client.Compact(ctx, max(1, l.server.etcd.Server.KV().Rev()-keptHistory))
			l.server.reserve()
		}
	}
}

func (s *server) close() {
	s.stop()
	s.etcd.Close()
}
