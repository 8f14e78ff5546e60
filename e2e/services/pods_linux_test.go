//go:build services

package services

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// This file stands in for a kubelet, the pod network and DNS. It runs a pod's command with the variables, user
// and volumes of its spec, in a network namespace of its own, and in a root folder that it cannot write to.

// object is as much of a Pod, Secret or Service as that takes.
type object struct {
	Kind     string
	Metadata struct {
		Name   string
		Labels map[string]string
	}
	Data map[string][]byte
	Spec struct {
		Selector                      map[string]string
		ClusterIP                     string
		EnableServiceLinks            bool
		TerminationGracePeriodSeconds int
		SecurityContext               struct{ RunAsUser, RunAsGroup int }
		Containers                    []container
		Volumes                       []struct {
			Name     string
			EmptyDir *struct{}
			Secret   struct{ SecretName string }
		}
	}
}

type container struct {
	Command, Args []string
	EnvFrom       []struct{ SecretRef struct{ Name string } }
	Env           []struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef     *struct{ Name, Key string }
			ResourceFieldRef *struct{ Resource string }
		}
	}
	Resources                   struct{ Requests map[string]string }
	VolumeMounts                []struct{ Name, MountPath string }
	StartupProbe, LivenessProbe probe
}

type probe struct {
	TimeoutSeconds int
	GRPC           struct {
		Port    int
		Service string
	}
}

func ofKind(objects []object, kind string) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return o.Kind != kind })
}

// node is where the pods' cables meet. Its shell is a client of their cluster.
type node struct {
	harness.Machine
	hosts   string
	secrets map[string]map[string][]byte
}

type pod struct {
	harness.Machine
	object
	container container
	node      *node
	ip, root  string
	process   *harness.Process
}

func newNode(t *testing.T, objects []object, token string) (*node, []*pod) {
	shell := pacedShell(t)
	n := &node{Machine: shell.With("LOCKSTEP_TOKEN=" + token).NewMachine(), secrets: map[string]map[string][]byte{}}
	n.Run("ip", "link", "add", "pods", "up", "type", "bridge")
	n.Run("ip", "address", "add", "198.18.0.1/24", "dev", "pods")
	for _, secret := range ofKind(objects, "Secret") {
		n.secrets[secret.Metadata.Name] = secret.Data
	}
	var pods []*pod
	for i, o := range ofKind(objects, "Pod") {
		if o.Spec.EnableServiceLinks {
			t.Errorf("%s would get a LOCKSTEP_* variable for each Service", o.Metadata.Name)
		}
		p := &pod{Machine: shell.NewMachine(), object: o, container: o.Spec.Containers[0], node: n, ip: fmt.Sprint("198.18.0.", 10+i)}
		n.Run("ip", "link", "set", p.Plug(p.ip, n.Shell), "master", "pods")
		pods = append(pods, p)
	}
	// A headless Service's name has the address of each pod that it selects.
	var selected []string
	for _, service := range ofKind(objects, "Service") {
		for _, p := range pods {
			selects := service.Spec.ClusterIP == "None"
			for label, value := range service.Spec.Selector {
				selects = selects && p.Metadata.Labels[label] == value
			}
			if selects {
				n.hosts += p.ip + " " + service.Metadata.Name + "\n"
				selected = append(selected, p.ip)
			}
		}
	}
	n.Shell = n.With("LOCKSTEP_ADDR=" + strings.Join(selected, ","))
	for _, p := range pods {
		p.unpack()
	}
	return n, pods
}

func (p *pod) write(name string, content []byte) {
	harness.Check(p.T, os.MkdirAll(filepath.Dir(p.root+name), 0o755))
	harness.Check(p.T, os.WriteFile(p.root+name, content, 0o755))
}

// unpack lays out the image, with the test binary for coord.
func (p *pod) unpack() {
	p.root = p.T.TempDir()
	harness.Check(p.T, os.Chmod(p.root, 0o755))
	self := must(os.Executable())
	// ldd fails on a static binary, which needs nothing.
	libraries, _ := exec.Command("ldd", self).Output()
	for _, library := range regexp.MustCompile(`/\S+`).FindAllString(string(libraries), -1) {
		p.write(library, must(os.ReadFile(library)))
	}
	p.write("/etc/hosts", []byte(p.node.hosts))
	for _, folder := range list("/proc", "/usr/local/bin", "/home/lockstep") {
		harness.Check(p.T, os.MkdirAll(p.root+folder, 0o755))
	}
	for _, name := range list("coord", "worker") {
		harness.Check(p.T, os.Link(self, p.root+"/usr/local/bin/"+name))
	}
}

// mount readies the volumes. Only a claim's content outlives a pod.
func (p *pod) mount() {
	for _, mount := range p.container.VolumeMounts {
		for _, volume := range p.Spec.Volumes {
			switch folder := p.root + mount.MountPath; {
			case volume.Name != mount.Name:
			case volume.Secret.SecretName != "":
				for name, content := range p.node.secrets[volume.Secret.SecretName] {
					p.write(mount.MountPath+"/"+name, content)
				}
			default:
				if volume.EmptyDir != nil {
					harness.Check(p.T, os.RemoveAll(folder))
				}
				harness.Check(p.T, os.MkdirAll(folder, 0o755))
				harness.Check(p.T, os.Chown(folder, p.Spec.SecurityContext.RunAsUser, -1))
			}
		}
	}
}

// exec starts a command in the container.
func (p *pod) exec(words ...string) *harness.Process {
	variables := list("HOME=/home/lockstep", "TMPDIR=", "GODEBUG=netdns=go", harness.RoleVariable+"=1", slowly)
	for _, source := range p.container.EnvFrom {
		for name, value := range p.node.secrets[source.SecretRef.Name] {
			variables = append(variables, name+"="+string(value))
		}
	}
	for _, v := range p.container.Env {
		if from := v.ValueFrom.SecretKeyRef; from != nil {
			v.Value = string(p.node.secrets[from.Name][from.Key])
		} else if from := v.ValueFrom.ResourceFieldRef; from != nil {
			v.Value = p.container.Resources.Requests[strings.TrimPrefix(from.Resource, "requests.")]
		}
		if v.Value == "" {
			p.T.Fatalf("%s has no value for %s", p.Metadata.Name, v.Name)
		}
		variables = append(variables, v.Name+"="+v.Value)
	}
	user := p.Spec.SecurityContext
	// The machine's own variables would hide a missing one.
	shell := harness.Shell{T: p.T, Prefix: p.Prefix, Env: variables}
	return shell.Start(slices.Concat(list("unshare", "--mount-proc", "--root", p.root, "--wd", "/home/lockstep",
		fmt.Sprint("--setuid=", user.RunAsUser), fmt.Sprint("--setgid=", user.RunAsGroup), "/usr/local/bin/"+words[0]), words[1:])...)
}

// start returns once the probes pass.
func (p *pod) start() {
	p.mount()
	p.process = p.exec(slices.Concat(p.container.Command, p.container.Args)...)
	harness.Eventually(p.T, "the probes of "+p.Metadata.Name, func() bool {
		if p.process.Signal(syscall.Signal(0)) != nil {
			p.T.Fatalf("%s has exited", p.Metadata.Name)
		}
		return p.passes(p.container.StartupProbe) && p.passes(p.container.LivenessProbe)
	})
}

// stop wants a clean exit within the grace period, and a log of JSON.
func (p *pod) stop() {
	p.process.Send(syscall.SIGTERM)
	grace, cancel := context.WithTimeout(p.T.Context(), time.Duration(p.Spec.TerminationGracePeriodSeconds)*time.Second)
	defer cancel()
	if status, err := p.process.Wait(grace); status != 0 || err != nil {
		p.T.Fatalf("%s exited %d: %v", p.Metadata.Name, status, err)
	}
	for line := range strings.Lines(p.process.Stderr()) {
		if !json.Valid([]byte(line)) {
			p.T.Errorf("%s logged %q", p.Metadata.Name, line)
		}
	}
}

// passes asks as a kubelet does: from the node, in plain text, with no token.
func (p *pod) passes(check probe) bool {
	ctx, cancel := context.WithTimeout(p.T.Context(), time.Duration(check.TimeoutSeconds)*time.Second)
	defer cancel()
	client := must(grpc.NewClient(fmt.Sprintf("passthrough:///%s:%d", p.ip, check.GRPC.Port), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dialFrom(p.node.Machine)(ctx, "tcp", address)
		})))
	defer func() { _ = client.Close() }()
	reply, _ := healthpb.NewHealthClient(client).Check(ctx, &healthpb.HealthCheckRequest{Service: check.GRPC.Service})
	return reply.GetStatus() == healthpb.HealthCheckResponse_SERVING
}

func (p *pod) leads() bool {
	check := p.container.LivenessProbe
	check.GRPC.Service = pb.Coordinator_ServiceDesc.ServiceName
	return p.passes(check)
}

// forwarded gets a page as through `kubectl port-forward`, which dials the pod's loopback.
func (p *pod) forwarded(url, key string) string {
	request := must(http.NewRequestWithContext(p.T.Context(), http.MethodGet, url, nil))
	request.Header.Set("Authorization", "Bearer "+key)
	response := must((&http.Transport{DialContext: dialFrom(p.Machine)}).RoundTrip(request))
	defer func() { _ = response.Body.Close() }()
	return string(must(io.ReadAll(response.Body)))
}

// reaches lets the pod use servers that listen only on this machine's loopback, at the same addresses.
func (p *pod) reaches(addresses ...string) {
	for _, address := range addresses {
		l := must(inside(p.Machine, func() (net.Listener, error) { return net.Listen("tcp", address) }))
		p.T.Cleanup(func() { _ = l.Close() })
		go func() {
			for near, err := l.Accept(); err == nil; near, err = l.Accept() {
				far, err := net.Dial("tcp", address)
				if err != nil {
					_ = near.Close()
					continue
				}
				go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
				go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
			}
		}()
	}
}

func dialFrom(m harness.Machine) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		return inside(m, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
	}
}

// inside opens a socket in a machine's network namespace.
func inside[T any](m harness.Machine, open func() (T, error)) (socket T, err error) {
	namespace, err := os.Open("/run/netns/" + m.Name)
	if err != nil {
		return socket, err
	}
	defer func() { _ = namespace.Close() }()
	done := make(chan struct{})
	go func() {
		defer close(done)
		// It is never unlocked, so the thread ends with this goroutine.
		runtime.LockOSThread()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}
