package torch

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// newMemory returns an empty file that lives in memory, and is not bound by the size of /dev/shm.
func newMemory() (*os.File, error) {
	const name = "lockstep-torch"
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// tie has the kernel kill a process group, even a frozen one, when the other end of the lifeline closes.
// Pdeathsig would kill the child alone, before it could end what it has started. If this fails, the child sees to both.
func tie(lifeline *os.File, group int) {
	for _, call := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
		_, _ = unix.FcntlInt(lifeline.Fd(), call[0], call[1])
	}
}

func isStop(status syscall.WaitStatus) bool { return status.Stopped() }
