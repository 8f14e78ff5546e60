package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/lockstep/lockstep/model/torch"
	"github.com/lockstep/lockstep/worker"
)

const (
	// lastWords is how much of a worker's stderr is kept to explain its death.
	lastWords = 2 << 10
	// outputGrace is how long a dead worker's own children may keep its output open.
	outputGrace = time.Second
)

// process is a worker that the supervisor started.
type process struct {
	// slot numbers the workers from 0; a replacement takes its predecessor's.
	slot int
	id   string
	cmd  *exec.Cmd
	// orders is the pipe to it; see child.go.
	orders *os.File
	stderr head
	// struck is set when a fault has killed it.
	struck          bool
	frozen, trapped bool
	done            chan struct{}
}

// head keeps the start of what is written to it, which is where a panic says why.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), lastWords-len(*h))]...)
	return len(p), nil
}

func (p *process) epitaph() string {
	return strings.TrimSpace(fmt.Sprintf("%s\n%s", p.cmd.ProcessState, strings.ToValidUTF8(string(p.stderr), "?")))
}

func (p *process) signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// release lets a worker go on from a trap.
func (p *process) release(flip bool) { _ = json.NewEncoder(p.orders).Encode(release{Flip: flip}) }

func (s *supervisor) addWorker() *process {
	s.nextSlot++
	return s.spawn(s.nextSlot - 1)
}

// spawn starts a worker, or fails the run and returns nil.
func (s *supervisor) spawn(slot int) *process {
	p := &process{slot: slot, id: worker.NewID(fmt.Sprint("w", slot)), done: make(chan struct{})}
	traps, err := p.start(s.Command, s.cluster.log)
	if err != nil {
		s.fail(fmt.Errorf("cannot start a worker: %w", err))
		return nil
	}
	s.processes[p] = true
	// If it dies before reading this, its exit is handled like any other.
	_ = json.NewEncoder(p.orders).Encode(briefing{
		ID: p.id, Address: s.cluster.address, Token: s.Token, Threads: s.Threads, Cache: s.Cache.Dir(), Traps: s.trapsFor(slot),
		Python: torch.Allowed(),
	})
	go func() {
		for decoder := json.NewDecoder(traps); ; {
			var sprung trap
			if decoder.Decode(&sprung) != nil {
				_ = traps.Close()
				return
			}
			s.do(func() { s.sprung(p, sprung) })
		}
	}()
	go func() {
		_ = p.cmd.Wait()
		_ = p.orders.Close()
		close(p.done)
		s.do(func() { s.exited(p) })
	}()
	return p
}

// start returns the pipe from the new process.
func (p *process) start(command []string, log io.Writer) (traps *os.File, err error) {
	childOrders, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = childOrders.Close() }()
	traps, childTraps, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, orders.Close())
	}
	defer func() { _ = childTraps.Close() }()

	p.orders, p.cmd = orders, exec.Command(command[0], command[1:]...)
	p.cmd.ExtraFiles = []*os.File{childOrders, childTraps}
	p.cmd.Stdout, p.cmd.Stderr = log, io.MultiWriter(&p.stderr, log)
	p.cmd.SysProcAttr, p.cmd.WaitDelay = childAttributes(), outputGrace
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, orders.Close(), traps.Close())
	}
	return traps, nil
}

// endProcesses kills the workers, which keep nothing that matters, and waits until they are gone.
func (s *supervisor) endProcesses() {
	for p := range s.processes {
		p.signal(os.Kill)
	}
	for p := range s.processes {
		<-p.done
	}
}
