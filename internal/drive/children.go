package drive

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// ChildOf returns a child of a process, on Linux.
func ChildOf(pid int) (int, error) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		status, _ := os.ReadFile("/proc/" + entry.Name() + "/status")
		if child, err := strconv.Atoi(entry.Name()); err == nil && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			return child, nil
		}
	}
	return 0, fmt.Errorf("process %d has no child", pid)
}
