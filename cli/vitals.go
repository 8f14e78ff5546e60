package cli

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// reportVitals answers each SIGUSR1 with a line on stderr, which shows whether a long-lived process leaks.
func reportVitals() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	for range asked {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		say(os.Stderr, "vitals of process %d: %d goroutines, %d bytes of live heap", os.Getpid(), runtime.NumGoroutine(), memory.HeapAlloc)
	}
}
