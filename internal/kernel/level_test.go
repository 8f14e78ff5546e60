package kernel

import (
	"runtime"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	available := []Level{Portable, AVX2}
	for setting, want := range map[string]Level{"": AVX2, "portable": Portable, " Portable\n": Portable, "AVX2": AVX2} {
		if got, err := choose(setting, available); got != want || err != nil {
			t.Errorf("choose(%q) = %v, %v; want %v", setting, got, err, want)
		}
	}
	for _, setting := range []string{"avx512", "neon", "fast"} {
		got, err := choose(setting, available)
		if got != AVX2 || err == nil || !strings.Contains(err.Error(), setting) || !strings.Contains(err.Error(), "portable, avx2,") {
			t.Errorf("choose(%q) = %v, %v; want avx2 and an error that lists the choices", setting, got, err)
		}
	}
}

// Without this, every other test could pass on arm64 with the portable twins alone.
func TestNEONIsTheDefaultOnArm64Alone(t *testing.T) {
	for _, setting := range []string{"", "neon"} {
		if got, _ := choose(setting, Available()); (got == NEON) != (runtime.GOARCH == "arm64") {
			t.Errorf("choose(%q) = %v on %s", setting, got, runtime.GOARCH)
		}
	}
}

func TestUseSwitchesAndRestores(t *testing.T) {
	before := Active()
	for _, level := range Available() {
		restore := Use(level)
		during := Active()
		restore()
		if during != level || Active() != before {
			t.Errorf("Use(%v) gave %v, and then %v instead of %v", level, during, Active(), before)
		}
	}
}
