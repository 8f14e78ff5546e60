package torch

import (
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestAllThatAChildStartedEndsWhenItsWorkersFilesClose(t *testing.T) {
	m, _ := start(t, "hangs")
	loader := exec.Command("sleep", "10")
	loader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: m.child.pid}
	if err := loader.Start(); err != nil {
		t.Fatal(err)
	}
	_ = syscall.Kill(m.child.pid, syscall.SIGSTOP)
	began := time.Now()
	closeAll(m.child.ends)
	if err := loader.Wait(); time.Since(began) >= stoppedLimit-watchTick {
		t.Errorf("it lasted until the watchdog acted, or longer: %v", err)
	}
}
