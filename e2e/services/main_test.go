//go:build services

// Package services tests Lockstep against what a cluster leans on: MinIO, an etcd with TLS and users, and Kubernetes.
// It needs root, iproute2, and `minio`, `kube-apiserver`, `kube-controller-manager` and `kubectl` on the path.
package services

import (
	"crypto/rand"
	"flag"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	slowly = harness.PaceVariable + "=10ms"

	accessKey = "lockstep-test"
	// secret is every password and secret key of these tests. No output may hold it.
	secret = "not-for-any-log"
)

func TestMain(m *testing.M) {
	optim.Register("paced", paced{LR: 0.01})
	if os.Getenv(harness.RoleVariable) == "" {
		// The SDK is to find nothing of this machine's, and to ask no metadata service.
		for _, entry := range os.Environ() {
			if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "MINIO_") {
				_ = os.Unsetenv(name)
			}
		}
		for name, value := range awsVariables {
			_ = os.Setenv(name, value)
		}
		// Most tests wait on a timeout, not on a core.
		_ = flag.Set("test.parallel", "16")
	}
	harness.Main(m)
}

var awsVariables = map[string]string{
	"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secret,
	"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
}

// paced is plain SGD that sleeps in each step, so that a job can last without using a core.
type paced struct {
	LR float64 `json:"lr"`
}

func (paced) Summary() string       { return "takes its time" }
func (p paced) Rate() float64       { return p.LR }
func (paced) Slots() []string       { return nil }
func (paced) Scalars() []string     { return []string{"unused"} }
func (paced) Update(c *optim.Chunk) { vec.AddScaled(c.Weights, float32(-c.Rate), c.Gradient) }

func (paced) Advance([]float64, int64) {
	pace, _ := time.ParseDuration(os.Getenv(harness.PaceVariable))
	time.Sleep(pace)
}

func pacedShell(t *testing.T) harness.Shell {
	shell := harness.NewShell(t)
	shell.Job = append(shell.Job, "--set", "optimizer={name: paced}", "--set", "checkpoint.every=1s")
	return shell
}

// Ports come from below the range that the kernel hands out, and above those of package e2e.
var firstPort, portsTaken = mathrand.N(2000), atomic.Int32{}

func freeAddress() string {
	// A process that was forked meanwhile would hold the port for a moment longer.
	syscall.ForkLock.Lock()
	defer syscall.ForkLock.Unlock()
	for {
		address := fmt.Sprint("127.0.0.1:", 30100+(firstPort+int(portsTaken.Add(1)))%2000)
		if l, err := net.Listen("tcp", address); err == nil && l.Close() == nil {
			return address
		}
	}
}

// cluster is a shell whose clients and workers know their coordinators and the token.
type cluster struct {
	harness.Shell
	addresses []string
}

func newCluster(t *testing.T, coordinators int) (c cluster) {
	for range coordinators {
		c.addresses = append(c.addresses, freeAddress())
	}
	list := strings.Join(c.addresses, ",")
	c.Shell = pacedShell(t).With("LOCKSTEP_TOKEN="+rand.Text(), "LOCKSTEP_ADDR="+list, "LOCKSTEP_JOIN="+list)
	return c
}

// serve starts a coordinator in a new folder. Its test fails if it ever prints the secret.
func (c cluster) serve(i int, variables ...string) *harness.Process {
	p := c.With(variables...).Coord("serve", "--listen", c.addresses[i], "--dir", c.T.TempDir())
	c.T.Cleanup(func() {
		if strings.Contains(p.Stdout()+p.Stderr(), secret) {
			c.T.Error("a coordinator printed a secret")
		}
	})
	return p
}

// worker starts one with an empty cache.
func (c cluster) worker() *harness.Process {
	return c.With("LOCKSTEP_CACHE="+c.T.TempDir(), slowly).Coord("worker", "--threads", "1")
}

// mistake is a coordinator's variables, and what it must say as it exits 2.
type mistake struct {
	variables []string
	phrases   []string
}

func wantRefused(t *testing.T, mistakes map[string]mistake, common ...string) {
	for name, m := range mistakes {
		t.Run(name, func(t *testing.T) {
			p := newCluster(t, 1).serve(0, append(common, m.variables...)...).Exits(2, m.phrases...)
			t.Logf("after %.1f s: %s", time.Since(p.Started).Seconds(), p.Stderr())
		})
	}
}

func list(items ...string) []string { return items }

func beyond(step int64) func(drive.Event) bool {
	return func(e drive.Event) bool { return e.Step > step }
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
