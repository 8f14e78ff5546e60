package local

import "syscall"

// childAttributes keeps the terminal's Ctrl-C from a worker, which must live to
// checkpoint, and has the kernel kill it with its parent, even if it is frozen.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
