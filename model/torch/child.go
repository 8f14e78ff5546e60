package torch

import (
	"bufio"
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/model"
)

//go:embed child.py
var script string

const (
	// watchTick is the watchdog's unit of time. It counts ticks, so time that the worker itself spends frozen is not held against the child.
	watchTick = 100 * time.Millisecond
	// stoppedLimit is how long a child may stay stopped by a signal.
	stoppedLimit = 2 * time.Second
	// maxLastWords bounds what is kept of a crashing child's traceback.
	maxLastWords = 4 << 10
)

// child is a Python process. One goroutine at a time may call it, and any may kill it.
type child struct {
	file string // the job's, for errors
	pid  int
	// ends are this side's files: the child ends itself when they close.
	ends     []*os.File
	requests *os.File
	replies  *bufio.Reader
	memory   *os.File

	// calls is odd while one is under way.
	calls   atomic.Int64
	stopped atomic.Bool
	ended   chan struct{}
	mu      sync.Mutex
	fate    string // why it ended, once that is known

	lost error
}

// environment holds the settings that fix PyTorch's bits. Before the user's own come those that only make it fast:
// they keep glibc from handing each step's tensors back to the kernel.
func environment(threads int) []string {
	own := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LOCKSTEP_TOKEN=") })
	env := append([]string{"MALLOC_MMAP_THRESHOLD_=1073741824", "MALLOC_TRIM_THRESHOLD_=4294967296"}, own...)
	for _, library := range []string{"OMP", "MKL", "OPENBLAS"} {
		env = append(env, fmt.Sprintf("%s_NUM_THREADS=%d", library, threads))
	}
	return append(env, "OMP_DYNAMIC=false", "MKL_DYNAMIC=false", "PYTHONHASHSEED=0", "CUBLAS_WORKSPACE_CONFIG=:4096:8")
}

func startChild(file string, threads int) (_ *child, err error) {
	python := Allowed()
	if python.Path == "" {
		return nil, ErrNotAllowed
	}
	c := &child{file: file, ended: make(chan struct{})}
	var theirs []*os.File
	defer func() {
		if closeAll(theirs); err != nil {
			closeAll(c.ends)
		}
	}()
	// The program, then descriptors 3 to 5 of child.py: requests, replies and the lifeline.
	for _, childWrites := range []bool{false, false, true, false} {
		their, our, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		if childWrites {
			their, our = our, their
		}
		theirs, c.ends = append(theirs, their), append(c.ends, our)
	}
	if c.memory, err = newMemory(); err != nil {
		return nil, fmt.Errorf("cannot share memory with Python: %w", err)
	}
	c.ends = append(c.ends, c.memory)
	c.requests, c.replies = c.ends[1], bufio.NewReader(c.ends[2])

	cmd := exec.Command(python.Path, "-u", "-", "lockstep", file)
	// A group of its own keeps the terminal's Ctrl-C from the child, and holds all that it starts.
	cmd.Env, cmd.SysProcAttr = environment(threads), &syscall.SysProcAttr{Setpgid: true}
	// Whatever the job prints goes to stderr, as stdout may carry JSON or predictions.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], os.Stderr, os.Stderr
	cmd.ExtraFiles = append(slices.Clone(theirs[1:]), c.memory)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start Python (%w): name one that has PyTorch with --python or LOCKSTEP_PYTHON", err)
	}
	c.pid = cmd.Process.Pid
	_ = cmd.Process.Release()
	tie(theirs[3], c.pid)
	go c.follow()
	go c.watch(cmp.Or(python.Timeout, DefaultTimeout))
	go func() {
		_, _ = c.ends[0].WriteString(script) // if this fails, so does the first call
		_ = c.ends[0].Close()
	}()
	return c, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// follow waits for the end of the process. Package os would not tell of a stop.
func (c *child) follow() {
	for {
		var status syscall.WaitStatus
		_, err := syscall.Wait4(c.pid, &status, syscall.WUNTRACED|syscall.WCONTINUED, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
			continue
		case err != nil, status.Exited():
			c.end(fmt.Sprintf("exited with status %d", status.ExitStatus()))
		case !status.Signaled():
			c.stopped.Store(isStop(status))
			continue
		case status.Signal() == syscall.SIGSEGV, status.Signal() == syscall.SIGBUS:
			c.end(fmt.Sprintf("crashed (%s); one cause is a pass that writes to a parameter, which only the optimizer may do", status.Signal()))
		default:
			c.end(fmt.Sprintf("was ended by a signal (%s)", status.Signal()))
		}
		close(c.ended)
		return
	}
}

// watch ends a child that stays stopped, or takes too long over one call.
func (c *child) watch(timeout time.Duration) {
	ticker := time.NewTicker(watchTick)
	defer ticker.Stop()
	var stopped, busy time.Duration
	for seen := int64(0); ; {
		select {
		case <-c.ended:
			return
		case <-ticker.C:
		}
		stopped, busy = stopped+watchTick, busy+watchTick
		if !c.stopped.Load() {
			stopped = 0
		}
		if calls := c.calls.Load(); calls != seen || calls%2 == 0 {
			seen, busy = calls, 0
		}
		switch {
		case stopped >= stoppedLimit:
			c.end(fmt.Sprintf("was frozen for %s", stoppedLimit))
		case busy >= timeout:
			c.end(fmt.Sprintf("gave no answer in %s (raise --python-timeout if the model is only slow)", timeout))
		}
	}
}

// end records the first reason that it is given, and kills the child with all that it has started.
func (c *child) end(fate string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fate == "" {
		c.fate = fate
		_ = syscall.Kill(-c.pid, syscall.SIGKILL)
	}
}

func (c *child) kill() { c.end("was stopped") }

func (c *child) close() {
	c.kill()
	<-c.ended
	closeAll(c.ends)
}

// ask is call for a request that may allocate.
func (c *child) ask(command string, argument, reply any) error {
	request, err := json.Marshal([]any{command, argument})
	if err != nil {
		return err
	}
	return c.call(append(request, '\n'), reply)
}

// call sends a request, and decodes the reply if it is not empty.
func (c *child) call(request []byte, reply any) error {
	if c.lost != nil {
		return c.lost
	}
	c.calls.Add(1)
	defer c.calls.Add(1)
	_, _ = c.requests.Write(request) // a child that has gone may have said why
	if first, err := c.replies.Peek(1); err != nil || first[0] != '\n' && first[0] != '{' {
		return c.mourn()
	} else if first[0] == '\n' {
		_, err = c.replies.Discard(1)
		return err
	}
	line, err := c.replies.ReadBytes('\n')
	var failure struct{ Error string }
	if err != nil || json.Unmarshal(line, &failure) != nil {
		return c.mourn()
	}
	if failure.Error != "" {
		return fmt.Errorf("%s: %s", c.file, failure.Error)
	}
	return json.Unmarshal(line, reply)
}

// mourn waits for the end of a child that has given no reply, which the watchdog sees to at the latest.
func (c *child) mourn() error {
	words, _ := io.ReadAll(io.LimitReader(c.replies, maxLastWords))
	_, _ = io.Copy(io.Discard, c.replies)
	<-c.ended
	users, _, _ := strings.Cut(string(words), `  File "<stdin>"`) // the outer frames are child.py's
	c.lost = fmt.Errorf("%s: %w: Python %s%s", c.file, model.ErrLost, c.fate, strings.TrimRight("\n"+users, "\n"))
	return c.lost
}
