// Package drive runs Lockstep's commands as users do, and reads their JSON
// events. The end-to-end tests and the benchmarks share it.
package drive

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"
)

// outputGrace is how long a dead process's children may keep its output open.
const outputGrace = 2 * time.Second

// Event is one line of --json output. It is spelled out here, and not taken
// from the product, so that a renamed field fails a test.
type Event struct {
	Event string    `json:"event"`
	Time  time.Time `json:"time"`

	Generation int64              `json:"generation"`
	Step       int64              `json:"step"`
	Epoch      int64              `json:"epoch"`
	Reason     string             `json:"reason"`
	Workers    []Seat             `json:"workers"`
	Kind       string             `json:"kind"`
	Worker     string             `json:"worker"`
	Loss       float64            `json:"loss"`
	Eval       map[string]float64 `json:"eval"`
	Digest     string             `json:"digest"`
	Rate       float64            `json:"samples_per_s"`
	StepsRun   int64              `json:"steps_run"`
	Redone     int64              `json:"steps_redone"`
	Message    string             `json:"message"`
	Error      string             `json:"error"`
	Curve      []Point            `json:"curve"`
}

// Point is one of a job's loss curve.
type Point struct {
	Step    int64   `json:"step"`
	Seconds float64 `json:"seconds"`
}

// Seat is one worker of a ring.
type Seat struct {
	ID      string `json:"id"`
	Host    string `json:"host"`
	PID     int    `json:"pid"`
	Address string `json:"address"`
	Shards  []int  `json:"shards"`
}

// Process is a running command.
type Process struct {
	*os.Process
	Started time.Time

	mu             sync.Mutex
	stdout, stderr bytes.Buffer
	events         []Event
	// parsed is how much of stdout has become events, and awaited how many of those Await has passed.
	parsed, awaited int
	// changed is closed, and replaced, when there is more output.
	changed chan struct{}

	ended chan struct{}
	code  int
}

// Start starts cmd and collects its output.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{changed: make(chan struct{}), ended: make(chan struct{}), Started: time.Now()}
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = collector{p, &p.stdout}, collector{p, &p.stderr}, outputGrace
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.Process = cmd.Process
	go func() {
		_ = cmd.Wait()
		p.code = cmd.ProcessState.ExitCode()
		close(p.ended)
	}()
	return p, nil
}

type collector struct {
	*Process
	into *bytes.Buffer
}

func (c collector) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.into.Write(text)
	for line := range bytes.Lines(c.stdout.Bytes()[c.parsed:]) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break
		}
		c.parsed += len(line)
		if event := (Event{}); json.Unmarshal(line, &event) == nil && event.Event != "" {
			c.events = append(c.events, event)
		}
	}
	close(c.changed)
	c.changed = make(chan struct{})
	return len(text), nil
}

// Stdout returns what the process has written there so far.
func (p *Process) Stdout() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stdout.String()
}

// Stderr returns what the process has written there so far.
func (p *Process) Stderr() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stderr.String()
}

// Events returns the events of one kind so far, or all if kind is "".
func (p *Process) Events(kind string) []Event {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.events), func(e Event) bool { return kind != "" && e.Event != kind })
}

// Await returns the first event of the kind that every condition accepts, after the one that it last returned.
func (p *Process) Await(ctx context.Context, kind string, conditions ...func(Event) bool) (Event, error) {
	for ended := false; ; {
		p.mu.Lock()
		changed := p.changed
		for p.awaited < len(p.events) {
			event := p.events[p.awaited]
			p.awaited++
			if event.Event == kind && !slices.ContainsFunc(conditions, func(accepts func(Event) bool) bool { return !accepts(event) }) {
				p.mu.Unlock()
				return event, nil
			}
		}
		p.mu.Unlock()
		if ended {
			return Event{}, fmt.Errorf("the process exited %d before the awaited %s event: %s", p.code, kind, p.Stderr())
		}
		select {
		case <-changed:
		case <-p.ended:
			ended = true
		case <-ctx.Done():
			return Event{}, fmt.Errorf("awaiting a %s event: %w", kind, ctx.Err())
		}
	}
}

// Wait returns the exit status, which is -1 for a process that a signal ended.
func (p *Process) Wait(ctx context.Context) (int, error) {
	select {
	case <-p.ended:
		return p.code, nil
	case <-ctx.Done():
		return 0, fmt.Errorf("awaiting the exit of process %d: %w", p.Pid, ctx.Err())
	}
}

// End kills the process, if it still runs, and waits until it is gone.
func (p *Process) End() {
	_ = p.Kill()
	<-p.ended
}

// RingOf accepts a ring of so many workers.
func RingOf(workers int) func(Event) bool {
	return func(e Event) bool { return len(e.Workers) == workers }
}

// After accepts an event of a later generation than e's.
func After(e Event) func(Event) bool {
	return func(later Event) bool { return later.Generation > e.Generation }
}
