package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/internal/drive"
)

// leastFaults is how many a chaos run needs to count, with a kill and a freeze among them.
const leastFaults = 5

// chaos holds runs under --chaos to the digest of an undisturbed one on a single worker.
func (b *bench) chaos() {
	length := steps(1200)
	want := b.start("mlp", 1, length).finish().Digest
	var faults figures
	uncounted := 0
	for len(faults) < b.rounds {
		run := b.start("mlp", 2+len(faults)%3, length, "--chaos=100ms", "--dead-after=500ms", "--set=checkpoint.every=100", "--expect-digest", want)
		run.finish()
		struck := run.Events("fault")
		has := func(kind string) bool {
			return slices.ContainsFunc(struck, func(e drive.Event) bool { return e.Kind == kind })
		}
		if len(struck) >= leastFaults && has("kill") && has("freeze") {
			faults.add(float64(len(struck)))
		} else if uncounted++; uncounted > b.rounds {
			check(fmt.Errorf("%d runs ended with too few faults", uncounted))
		}
	}
	fmt.Printf("  %d of %[1]d runs ended with %s, as did %d more with too few faults to count\n", len(faults), want, uncounted)
	faults.print("in each run", "faults")
}

// soak kills or freezes a worker every two seconds, and prints each minute what
// could leak. It spares the first worker, in which a leak has time to show.
func (b *bench) soak() {
	run := b.start("mlp", 4, "--set=epochs=1000000", "--set=checkpoint.every=2s")
	defer run.End()
	elder := run.await("ring").Workers[0].PID
	run.await("progress")
	fmt.Println("  minute  faults     step  coordinator: heap, resident MiB, goroutines, files    first worker: the same    etcd MiB")
	faults := 0
	for minute := 1; minute <= b.rounds; minute++ {
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(2 * time.Second) {
			check(b.ctx.Err())
			others := slices.DeleteFunc(slices.Clone(run.ring().Workers), func(s drive.Seat) bool { return s.PID == elder })
			if len(others) == 0 {
				continue
			}
			victim := others[rand.N(len(others))].PID
			if faults++; faults%8 > 0 {
				_ = syscall.Kill(victim, syscall.SIGKILL)
				continue
			}
			_ = syscall.Kill(victim, syscall.SIGSTOP)
			time.Sleep(2500 * time.Millisecond)
			_ = syscall.Kill(victim, syscall.SIGCONT)
		}
		progress := run.Events("progress")
		log := func() string {
			text, _ := os.ReadFile(b.path("run/log"))
			return string(text)
		}
		fmt.Printf("  %6d %7d %8d  %s   %s %8.1f\n", minute, faults, progress[len(progress)-1].Step,
			vitals(run.Pid, run.Stderr), vitals(elder, log), folderSize(b.path("run/etcd")))
	}
}

// vitals asks a process for its own figures, which it adds to its output.
func vitals(pid int, output func() string) string {
	before := len(output())
	check(syscall.Kill(pid, syscall.SIGUSR1))
	var goroutines, heap int
	for tries := 0; heap == 0; tries++ {
		time.Sleep(50 * time.Millisecond)
		_, answer, _ := strings.Cut(output()[before:], fmt.Sprintf("vitals of process %d: ", pid))
		if _, err := fmt.Sscanf(answer, "%d goroutines, %d", &goroutines, &heap); tries == 200 {
			check(err)
		}
	}
	files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	check(err)
	return fmt.Sprintf("%10.1f %8.1f %6d %6d", float64(heap)/(1<<20), mebibytes(pid, "VmRSS"), goroutines, len(files))
}

func folderSize(dir string) (mebibytes float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				mebibytes += float64(info.Size()) / (1 << 20)
			}
		}
		return nil
	})
	return mebibytes
}
