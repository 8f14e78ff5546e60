package client_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/coordinator"
	"github.com/lockstep/lockstep/coordinator/etcd"
	"github.com/lockstep/lockstep/internal/trust"
	"github.com/lockstep/lockstep/worker"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// startCluster runs a coordinator and one worker on loopback, with a cache of their own.
func startCluster() (address, token string, stop func()) {
	dir, err := os.MkdirTemp("", "cluster")
	check(err)
	check(os.Setenv("LOCKSTEP_CACHE", filepath.Join(dir, "cache")))
	store, err := checkpoint.OpenStore(context.Background(), filepath.Join(dir, "store"))
	check(err)
	ledger, err := etcd.Embed(filepath.Join(dir, "etcd"), zap.NewNop())
	check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	address, token = listener.Addr().String(), trust.NewToken()

	start := func(run func(context.Context) error) (stop func()) {
		ctx, cancel := context.WithCancel(context.Background())
		var running sync.WaitGroup
		running.Go(func() { check(run(ctx)) })
		return func() { cancel(); running.Wait() }
	}
	stopCoordinator := start(func(ctx context.Context) error {
		return coordinator.Serve(ctx, listener, coordinator.Config{Token: token, Ledger: ledger, Store: store, Log: zap.NewNop()})
	})
	stopWorker := start(func(ctx context.Context) error {
		return worker.Run(ctx, worker.Config{Join: []string{address}, Token: token})
	})
	return address, token, func() {
		stopWorker()
		stopCoordinator()
		ledger.Close()
		check(store.Close())
		check(os.RemoveAll(dir))
	}
}
