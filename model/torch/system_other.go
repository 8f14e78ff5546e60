//go:build !linux

package torch

import (
	"os"
	"syscall"
)

// newMemory returns an empty file that has no name.
func newMemory() (*os.File, error) {
	file, err := os.CreateTemp("", "lockstep-torch")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}

// tie leaves it to the child to watch its lifeline. If it is frozen when its parent dies, its orphaned group gets SIGHUP.
func tie(*os.File, int) {}

// isStop tells a stop from a continuation. macOS reports the second as a stop by SIGCONT, and
// package syscall takes a stop by SIGSTOP for a continuation, so its methods are of no use.
func isStop(status syscall.WaitStatus) bool { return syscall.Signal(status>>8) != syscall.SIGCONT }
