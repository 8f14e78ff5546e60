package allreduce

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"sync"
)

// usableCores is how many members could run at once. GOMAXPROCS follows the cgroup's
// quota, but rounds it up and is never below 2, so a container's quota is read as well.
func usableCores() int { return min(runtime.NumCPU(), runtime.GOMAXPROCS(0), containerQuota()) }

var containerQuota = sync.OnceValue(func() int { return wholeCores(os.DirFS("/sys/fs/cgroup")) })

// wholeCores reads a quota of either cgroup version. A part of a core counts as one only if it is all there is.
func wholeCores(cgroup fs.FS) int {
	var text []byte
	for _, name := range []string{"cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"} {
		content, _ := fs.ReadFile(cgroup, name)
		text = append(text, content...)
	}
	var quota, period int
	if _, _ = fmt.Sscan(string(text), &quota, &period); quota <= 0 || period <= 0 {
		return math.MaxInt
	}
	return max(quota/period, 1)
}
