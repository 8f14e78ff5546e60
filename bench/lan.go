package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/drive"
)

// lan is some hosts on a switch, each a network namespace with no way out.
// A host sends at the line rate; the switch, which has a namespace too, is not limited.
type lan struct {
	*bench
	hosts      int
	name       string
	token      string
	namespaces []string
	running    []*drive.Process
}

// theSwitch is the number of the host that has the bridge.
const theSwitch = 253

// onLAN makes one, and removes it with all that it started once use has returned.
func (b *bench) onLAN(hosts int, line link, use func(*lan)) {
	l := &lan{bench: b, hosts: hosts, name: "lockstep-" + strings.ToLower(rand.Text()[:8]), token: rand.Text()}
	defer l.remove()
	bridge := l.add(theSwitch)
	iproute("ip -n %s link add name eth0 up type bridge", bridge)
	iproute("ip -n %s address add %s/24 dev eth0", bridge, hostIP(theSwitch))
	for host := range hosts {
		name := l.add(host)
		iproute("ip -n %s link add name port%d master eth0 up type veth peer name eth0 netns %s", bridge, host, name)
		iproute("ip -n %s address add %s/24 dev eth0", name, hostIP(host))
		iproute("ip -n %s link set eth0 up", name)
		iproute("tc -n %s qdisc add dev eth0 root tbf rate %dmbit burst %d limit 16mb", name, line.megabits, line.burst)
	}
	use(l)
}

func hostIP(host int) string { return fmt.Sprint("10.0.0.", host+1) }

func (l *lan) namespace(host int) string { return fmt.Sprint(l.name, "-", host) }

func (l *lan) add(host int) (namespace string) {
	namespace = l.namespace(host)
	iproute("ip netns add %s", namespace)
	l.namespaces = append(l.namespaces, namespace)
	iproute("ip -n %s link set lo up", namespace)
	return namespace
}

func (l *lan) remove() {
	for _, p := range l.running {
		p.End()
	}
	for _, namespace := range l.namespaces {
		iproute("ip netns delete %s", namespace)
	}
}

// iproute ignores an interrupt, after which there are still namespaces to delete.
func iproute(format string, args ...any) {
	words := strings.Fields(fmt.Sprintf(format, args...))
	if output, err := exec.CommandContext(context.Background(), words[0], words[1:]...).CombinedOutput(); err != nil {
		check(fmt.Errorf("%s (this takes root and iproute2): %w: %s", strings.Join(words, " "), err, output))
	}
}

// startOn runs a command on a host, with the cluster's token in its environment.
func (l *lan) startOn(host int, command ...string) *drive.Process {
	cmd := exec.CommandContext(l.ctx, "ip", slices.Concat([]string{"netns", "exec", l.namespace(host)}, command)...)
	cmd.Env = append(cmd.Environ(), "LOCKSTEP_TOKEN="+l.token)
	p, err := drive.Start(cmd)
	check(err)
	l.running = append(l.running, p)
	return p
}
