// Package e2e tests Lockstep as users meet it: real processes, real etcd and real sockets.
// The test binary plays coord, worker and etcd, so -race covers those processes too.
package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/lockstep/lockstep/cli"
	"github.com/lockstep/lockstep/e2e/internal/harness"
)

var (
	slow = flag.Bool("slow", false, "also run the tests that take minutes")

	// bin holds coord, worker and etcd, as links to the test binary.
	bin string
)

func TestMain(m *testing.M) {
	if os.Getenv(harness.RoleVariable) != "" {
		registerPlugins()
		switch filepath.Base(os.Args[0]) {
		case "etcd":
			runEtcd()
		case "worker":
			cli.Worker()
		}
		cli.Main()
	}
	// Most tests wait on a timeout, not on a core.
	_ = flag.Set("test.parallel", "6")
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// run gives the tests an environment that holds nothing of the user's.
func run(m *testing.M) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if bin, err = os.MkdirTemp("", "lockstep-e2e"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(bin) }()
	for _, name := range []string{"coord", "worker", "etcd"} {
		if err := os.Symlink(self, filepath.Join(bin, name)); err != nil {
			return err
		}
	}
	environment = append(environment, harness.RoleVariable+"=1", "HOME="+bin, "LOCKSTEP_CACHE="+filepath.Join(bin, "cache"),
		"PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	if code := m.Run(); code != 0 {
		return fmt.Errorf("exit status %d", code)
	}
	return nil
}
