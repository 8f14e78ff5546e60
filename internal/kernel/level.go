// Package kernel holds the element-wise SIMD kernels and their portable twins,
// and picks the instruction set that all kernels run on.
//
// Every level gives the same bits, with one exception: processors disagree on
// the sign and payload of a NaN, so a NaN is only promised to be some NaN.
//
// The files named *_gen* are written from the descriptions in gen/kernels.
package kernel

//go:generate go run -C gen .
//go:generate go test -run TestGoldenHashes -record

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// Level is an instruction set. It changes speed and never a result.
type Level int32

// The levels. Those of one architecture are in order, slowest first.
const (
	Portable Level = iota // plain Go
	AVX2                  // with FMA
	AVX512                // F, DQ, BW and VL
	NEON                  // on every arm64
)

// String returns the level's name in LOCKSTEP_SIMD.
func (l Level) String() string {
	return [...]string{Portable: "portable", AVX2: "avx2", AVX512: "avx512", NEON: "neon"}[l]
}

var (
	active     atomic.Int32
	errSetting error
)

func init() {
	var level Level
	level, errSetting = choose(os.Getenv("LOCKSTEP_SIMD"), Available())
	active.Store(int32(level))
}

// choose returns the level that setting names, or else the fastest.
func choose(setting string, available []Level) (Level, error) {
	fastest := available[len(available)-1]
	name := strings.ToLower(strings.TrimSpace(setting))
	if name == "" {
		return fastest, nil
	}
	var names []string
	for _, level := range available {
		if level.String() == name {
			return level, nil
		}
		names = append(names, level.String())
	}
	return fastest, fmt.Errorf("LOCKSTEP_SIMD=%q names no kernels that this build can run on this processor: use one of %s, or unset it for the fastest",
		setting, strings.Join(names, ", "))
}

// Check reports a LOCKSTEP_SIMD that could not be honoured at start-up.
func Check() error { return errSetting }

// Active returns the level that kernels run on.
func Active() Level { return Level(active.Load()) }

// Use switches the whole process to an available level, for a test.
func Use(level Level) (restore func()) {
	if !slices.Contains(Available(), level) {
		panic(fmt.Sprintf("kernel: this processor lacks %v", level))
	}
	old := active.Swap(int32(level))
	return func() { active.Store(old) }
}
