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

// childAttributes keeps the terminal's Ctrl-C from the child, and has the kernel kill it with its parent, even if it is frozen.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func isStop(status syscall.WaitStatus) bool { return status.Stopped() }
