//go:build compose

// Package compose tests the Dockerfile and the compose files on a Docker engine.
// It needs root, iproute2, `docker` and `docker-compose`.
package compose

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

func TestMain(m *testing.M) { harness.Main(m) }

// project is a compose project that ends with its test. Its name is its image's too.
type project struct {
	harness.Shell
	name string
}

func newProject(t *testing.T, variables ...string) project {
	name := "lockstep-test-" + strings.ToLower(rand.Text()[:6])
	p := project{harness.NewShell(t).With("COMPOSE_PROJECT_NAME=" + name).With(variables...), name}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.compose("logs", "--tail", "40"))
		}
		p.compose("down", "--volumes", "--timeout", "0")
		// The layers stay, for the next test's build.
		p.Run("docker", "image", "rm", "--force", "--no-prune", name)
	})
	return p
}

func overlay(name string) string {
	return "COMPOSE_FILE=docker-compose.yml:deploy/compose/" + name + ".yml"
}

func (p project) compose(args ...string) string {
	p.T.Helper()
	return p.Run(append([]string{"docker-compose"}, args...)...)
}

// upWithoutJob starts every service but submit, and waits for their health checks to pass.
func (p project) upWithoutJob(args ...string) {
	p.T.Helper()
	p.compose(append([]string{"up", "--wait", "worker"}, args...)...)
}

func (p project) container(service string) string { return p.name + "-" + service + "-1" }

// pick returns the first of the services that is accepted.
func (p project) pick(what string, accepts func(service string) bool, services ...string) string {
	p.T.Helper()
	i := slices.IndexFunc(services, accepts)
	if i < 0 {
		p.T.Fatalf("none of %v is %s", services, what)
	}
	return services[i]
}

// without accepts a ring that a container is not in. A container's host name is its id.
func without(container string) func(drive.Event) bool {
	return func(ring drive.Event) bool {
		return !slices.ContainsFunc(ring.Workers, func(seat drive.Seat) bool { return seat.Host == container })
	}
}
