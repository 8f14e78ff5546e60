//go:build !linux

package local

import "syscall"

// childAttributes keeps the terminal's Ctrl-C from a worker, which must live to
// checkpoint. If it is frozen when its parent dies, its orphaned group gets SIGHUP.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true}
}
