//go:build compose

package compose

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/internal/drive"
)

// Each fault strikes a member of a ring that has just finished a step, and the next ring shows it.
func TestFaultsChangeNoBit(t *testing.T) {
	p := newProject(t, overlay("failover"), "LOCKSTEP_TOKEN="+rand.Text(), "LOCKSTEP_ADDR=127.0.0.1:7480,127.0.0.1:7482")
	p.upWithoutJob()
	watch := p.SubmitEndless()
	watch.Trains(2)

	p.upWithoutJob("--scale", "worker=5")
	killed := watch.Trains(5).Workers[0].Host
	p.Run("docker", "kill", killed)

	paused := watch.Trains(4, without(killed)).Workers[1].Host
	p.Run("docker", "pause", paused)

	cut := watch.Trains(3, without(paused)).Workers[2].Host
	p.Run("docker", "network", "disconnect", p.name+"_default", cut)
	least := watch.Trains(2, without(cut))

	leader := p.pick("the leader", func(service string) bool {
		log := p.compose("logs", service)
		return strings.LastIndex(log, "\tleading") > strings.LastIndex(log, "not leading")
	}, "coordinator", "coordinator2")
	etcdLeader := p.pick("etcd's leader", func(service string) bool {
		var nodes []struct {
			Status struct {
				Header struct {
					Member uint64 `json:"member_id"`
				}
				Leader uint64
			}
		}
		p.Start("docker", "exec", p.container(service), "etcdctl", "endpoint", "status", "--write-out", "json").Decode(&nodes)
		return nodes[0].Status.Leader == nodes[0].Status.Header.Member
	}, "etcd", "etcd2", "etcd3")
	standby := map[string]string{"coordinator": "127.0.0.1:7482", "coordinator2": "127.0.0.1:7480"}[leader]
	p.Run("docker", "kill", p.container(leader))
	p.Coord("status", "--addr", standby).Exits(0)
	p.Run("docker", "kill", p.container(etcdLeader))
	reached := p.Status().Step
	watch.Await("progress", func(e drive.Event) bool { return e.Step > reached })

	// Only a leader that can write to etcd can take them back.
	p.Run("docker", "unpause", paused)
	p.Run("docker", "network", "connect", p.name+"_default", cut)
	watch.Trains(4, drive.After(least))
	p.Finish()
}

func TestWorkersOnOtherMachinesJoin(t *testing.T) {
	// From a range kept for tests. The other machine has a route to this address, and none to any container.
	const here, there = "198.18.0.1", "198.18.0.2"
	p := newProject(t, overlay("remote"), "LOCKSTEP_HOST="+here)
	p.With("LOCKSTEP_HOST=").Start("docker-compose", "config").Exits(1, "LOCKSTEP_HOST")
	other := p.NewMachine()
	p.Run("ip", "address", "add", here+"/24", "dev", other.Plug(there, p.Shell))
	p.upWithoutJob()

	paste := strings.Fields(p.compose("exec", "-T", "coordinator", "coord", "token", "--addr", here))
	token, join := paste[0], paste[1:]
	other.With(token).Coord(slices.Concat(join, []string{"--threads", "1"})...)
	// A container of another network stands for a third machine that runs the image.
	outsider := p.With(token).Run(slices.Concat(
		[]string{"docker", "run", "--detach", "--env", "LOCKSTEP_TOKEN", "--publish", here + ":7491:7491", p.name},
		join, []string{"--listen", ":7491", "--advertise", here, "--threads", "1"})...)
	t.Cleanup(func() { p.Run("docker", "rm", "--force", outsider) })

	client := p.With(token, "LOCKSTEP_ADDR="+here)
	var addresses string
	for _, seat := range client.SubmitEndless().Trains(3).Workers {
		addresses += seat.Address + " "
	}
	harness.WantPhrases(t, addresses, here+":7490", here+":7491", there+":")
	client.Finish()
}
