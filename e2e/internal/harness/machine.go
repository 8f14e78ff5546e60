package harness

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
)

// Machine is a network namespace, and a shell on it. Making one takes root and iproute2.
// As on Debian, its host name means loopback.
type Machine struct {
	Shell
	// Name is that of the host and of the namespace.
	Name string
}

// NewMachine returns one that has only loopback, a cache of its own, and the shell's other variables.
func (s Shell) NewMachine() Machine {
	s.T.Helper()
	name := "lockstep-" + strings.ToLower(rand.Text()[:8])
	s.Run("ip", "netns", "add", name)
	s.T.Cleanup(func() { s.Run("ip", "netns", "delete", name) })
	s.Run("ip", "-n", name, "link", "set", "lo", "up")

	hosts := filepath.Join(s.T.TempDir(), "hosts")
	Check(s.T, os.WriteFile(hosts, []byte("127.0.0.1 localhost\n127.0.1.1 "+name+"\n"), 0o644))
	m := Machine{s.With("LOCKSTEP_CACHE=" + s.T.TempDir()), name}
	m.Prefix = []string{
		"ip", "netns", "exec", name, "unshare", "--mount", "--uts",
		"sh", "-c", `hostname "$1" && mount --bind "$2" /etc/hosts && shift 2 && exec "$@"`, "sh", name, hosts,
	}
	return m
}

// Plug gives the machine an interface on a /24 network. The cable's other end, whose name it returns, is up on peer.
func (m Machine) Plug(ip string, peer Shell) (cable string) {
	m.T.Helper()
	cable = "ls" + strings.ToLower(rand.Text()[:8])
	peer.Run("ip", "link", "add", cable, "up", "type", "veth", "peer", "name", cable, "netns", m.Name)
	m.Run("ip", "address", "add", ip+"/24", "dev", cable)
	m.Run("ip", "link", "set", cable, "up")
	return cable
}
