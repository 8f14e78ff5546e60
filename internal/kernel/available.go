package kernel

import (
	"runtime"

	"golang.org/x/sys/cpu"
)

// Available returns the levels that this processor can run, slowest first.
func Available() []Level {
	levels := []Level{Portable}
	if runtime.GOARCH == "arm64" { // Go itself needs NEON there
		return append(levels, NEON)
	}
	x86 := &cpu.X86
	if runtime.GOARCH == "amd64" && x86.HasAVX2 && x86.HasFMA {
		levels = append(levels, AVX2)
		if x86.HasAVX512F && x86.HasAVX512DQ && x86.HasAVX512BW && x86.HasAVX512VL && x86.HasBMI2 {
			levels = append(levels, AVX512)
		}
	}
	return levels
}
