package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lockstep/lockstep/internal/drive"
)

// lockstep is one `coord run`.
type lockstep struct {
	*drive.Process
	*bench
}

// start runs one of the jobs in bench/jobs from step 0, on workers of one thread.
func (b *bench) start(job string, workers int, args ...string) lockstep {
	check(os.RemoveAll(b.path("run")))
	cmd := exec.CommandContext(b.ctx, b.path("coord"), append([]string{
		"run", filepath.Join("bench", "jobs", job+".yaml"), "--json", "--dir", b.path("run"), "--workers", fmt.Sprint(workers), "--threads", "1",
	}, args...)...)
	p, err := drive.Start(cmd)
	check(err)
	return lockstep{p, b}
}

func steps(n int) string { return fmt.Sprint("--set=steps=", n) }

func (l lockstep) await(kind string, conditions ...func(drive.Event) bool) drive.Event {
	event, err := l.Await(l.ctx, kind, conditions...)
	check(err)
	return event
}

// finish waits for the run's end, and returns its done event.
func (l lockstep) finish() drive.Event {
	status, err := l.Wait(l.ctx)
	check(err)
	if status != 0 {
		check(fmt.Errorf("coord run exited %d: %s", status, l.Stderr()))
	}
	return l.Events("done")[0]
}

// stepTimes waits for the end of a run short enough for its curve to have every step, and returns their milliseconds.
func (l lockstep) stepTimes() (took figures) {
	l.finish()
	var last float64
	for _, progress := range l.Events("progress") {
		for _, point := range progress.Curve {
			took.add((point.Seconds - last) * 1e3)
			last = point.Seconds
		}
	}
	return took
}

// ring returns the newest one.
func (l lockstep) ring() drive.Event {
	rings := l.Events("ring")
	return rings[len(rings)-1]
}

// peer runs a shell command where peers/env.sh has been sourced, and decodes the JSON line that it prints.
func (b *bench) peer(command string, result any) {
	cmd := exec.CommandContext(b.ctx, "bash", "-c", ". bench/peers/env.sh && "+command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	// Gloo sometimes aborts while it shuts down, with the result already out.
	if unread := json.Unmarshal(output, result); unread != nil {
		check(fmt.Errorf("%s: %w\n%s", command, cmp.Or(err, unread), stderr.Bytes()))
	}
}

// mebibytes returns a field of a process's status, such as VmHWM, or 0 if the process is gone.
func mebibytes(pid int, field string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	var kibibytes float64
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes / 1024
}
