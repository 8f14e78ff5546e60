//go:build services

package services

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// controlPlane is a real API server, and the controllers that make pods of our manifests. It has no nodes.
type controlPlane struct{ config string }

func newControlPlane(t *testing.T) controlPlane {
	id, address, token := newIdentity(t), freeAddress(), rand.Text()
	tokens, config := filepath.Join(id.dir, "tokens.csv"), filepath.Join(id.dir, "config")
	harness.Check(t, os.WriteFile(tokens, []byte(token+",admin,admin,system:masters\n"), 0o600))
	harness.Check(t, os.WriteFile(config, fmt.Appendf(nil, `{current-context: test, contexts: [{name: test, context: {cluster: test, user: test}}],
  clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}], users: [{name: test, user: {token: %q}}]}`, address, id.cert, token), 0o600))

	shell := harness.Shell{T: t}
	host, port, _ := strings.Cut(address, ":")
	server := shell.Start("kube-apiserver", "--etcd-servers", newEtcd(t).site,
		"--bind-address", host, "--secure-port", port, "--advertise-address", host, "--endpoint-reconciler-type", "none",
		"--tls-cert-file", id.cert, "--tls-private-key-file", id.key, "--token-auth-file", tokens, "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://"+address, "--service-account-key-file", id.cert, "--service-account-signing-key-file", id.key,
		"--service-cluster-ip-range", "198.19.0.0/24")
	server.Logs("Serving securely", 1)
	// The controller manager gives up on a server that is not ready within 10 s.
	harness.Eventually(t, "the API server", func() bool {
		status, err := shell.Start("kubectl", "--kubeconfig", config, "get", "--raw", "/readyz").Wait(t.Context())
		return status == 0 && err == nil
	})
	shell.Start("kube-controller-manager", "--kubeconfig", config, "--secure-port", "0", "--leader-elect=false",
		"--controllers", "serviceaccount-controller,deployment-controller,replicaset-controller,statefulset-controller").
		Logs("Starting stateful set controller", 1)
	return controlPlane{config}
}

// namespace is one that admits only pods of the restricted level.
type namespace struct{ harness.Shell }

func (c controlPlane) namespace(t *testing.T, name string) namespace {
	n := namespace{harness.NewShell(t)}
	n.Prefix = list("kubectl", "--kubeconfig", c.config, "--cache-dir", t.TempDir(), "--namespace", name, "--warnings-as-errors")
	n.Run("create", "namespace", name)
	n.Run("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	return n
}

func (n namespace) apply(args ...string) *harness.Process {
	return n.Start(append(list("apply", "--server-side", "--validate=strict"), args...)...)
}

// deploy applies a folder of deploy/kubernetes, and returns the pods that come of it, coordinators first.
func (n namespace) deploy(folder string, pods int) (*node, []*pod) {
	token := rand.Text()
	n.Run("create", "secret", "generic", "lockstep", "--from-literal", "token="+token)
	n.apply("--kustomize", "deploy/kubernetes/"+folder).Exits(0)
	var objects []object
	harness.Eventually(n.T, "the pods", func() bool {
		var all struct{ Items []object }
		n.Start("get", "pods,secrets,services", "--output", "json").Decode(&all)
		objects = all.Items
		return len(ofKind(objects, "Pod")) == pods
	})
	return newNode(n.T, objects, token)
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	plane := newControlPlane(t)

	t.Run("a broken manifest is refused", func(t *testing.T) {
		t.Parallel()
		n := plane.namespace(t, "broken")
		whole := n.Run("kustomize", "deploy/kubernetes/failover")
		for _, damage := range []struct{ good, bad, complaint string }{
			{"livenessProbe:", "lifenessProbe:", "lifenessProbe"},
			{"name: scratch", "name: scrap", `Not found: "scrap"`},
			{"runAsNonRoot: true", "runAsNonRoot: false", `violate PodSecurity "restricted`},
		} {
			file := filepath.Join(t.TempDir(), "broken.yaml")
			harness.Check(t, os.WriteFile(file, []byte(strings.Replace(whole, damage.good, damage.bad, 1)), 0o600))
			n.apply("--dry-run=server", "--filename", file).Exits(1, damage.complaint)
		}
		n.Start("run", "root", "--image", "lockstep").Exits(1, `violates PodSecurity "restricted`)
	})

	t.Run("base", func(t *testing.T) {
		t.Parallel()
		node, pods := plane.namespace(t, "base").deploy("base", 3)
		coordinator, workers := pods[0], pods[1:]
		// A worker that waits for its coordinator is healthy.
		for _, p := range append(slices.Clone(workers), coordinator) {
			p.start()
		}
		watch := node.SubmitEndless()
		ring := watch.Trains(2)
		harness.WantPhrases(t, coordinator.exec("coord", "status").Exits(0).Stdout(), "2 workers")
		key := strings.TrimSpace(coordinator.exec("coord", "token", "--dashboard-key").Exits(0).Stdout())
		harness.WantPhrases(t, coordinator.forwarded("http://127.0.0.1:7481/metrics", key), "digits")

		// The volume keeps the job.
		watch.Await("checkpoint")
		coordinator.stop()
		coordinator.start()
		watch.Await("checkpoint", beyond(node.Status().Step))

		// Spot nodes go, one and then the last, and no step is lost.
		workers[0].stop()
		watch.Trains(1, drive.After(ring))
		workers[1].stop()
		reached := node.Status().Step
		workers[0].start()
		if back := watch.Trains(1, beyond(ring.Step), func(e drive.Event) bool { return e.Workers[0].Host == workers[0].Name }); back.Step < reached {
			t.Errorf("the job reached step %d, and went on from %d", reached, back.Step)
		}
		node.Finish()
	})

	t.Run("failover", func(t *testing.T) {
		t.Parallel()
		e, m, n := newEtcd(t, withTLS(newIdentity(t), nil)), newMinIO(t, nil), plane.namespace(t, "failover")
		e.addUsers(t)
		n.Run("create", "secret", "generic", "lockstep-etcd-tls", "--from-file", "ca.crt="+e.id.cert)
		services := list("create", "secret", "generic", "lockstep-services", "--from-literal=LOCKSTEP_STORE="+m.store("team"),
			"--from-literal=LOCKSTEP_ETCD="+e.site, "--from-literal=LOCKSTEP_ETCD_USER=lockstep", "--from-literal=LOCKSTEP_ETCD_PASSWORD="+secret)
		for name, value := range awsVariables {
			services = append(services, "--from-literal="+name+"="+value)
		}
		n.Run(services...)
		node, pods := n.deploy("failover", 4)

		// The Service's first address is the standby's.
		standby, leader := pods[0], pods[1]
		for _, p := range []*pod{leader, standby} {
			p.reaches(e.address, m.address)
			p.start()
			harness.Eventually(t, "a leader", leader.leads)
		}
		pods[2].start()
		pods[3].start()
		watch := node.SubmitEndless()
		ring := watch.Trains(2)
		if standby.leads() {
			t.Fatal("both lead")
		}

		// Its node hangs.
		leader.process.Send(syscall.SIGSTOP)
		harness.Eventually(t, "the standby to lead", standby.leads)
		if leader.passes(leader.container.LivenessProbe) {
			t.Error("a frozen coordinator passes its probe")
		}
		watch.Await("checkpoint", beyond(node.Status().Step))
		if now := node.Status(); now.Generation != ring.Generation {
			t.Errorf("ring %d did not train on: %+v", ring.Generation, now)
		}
		node.Finish()
	})
}
