package train

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/tensor"
)

var update = flag.Bool("update", false, "rewrite testdata/golden.txt from the portable kernels")

func digests(t *testing.T) string {
	text := fmt.Sprintf("numerics: %d\nprobe: %s\n", tensor.Numerics, Probe())
	for _, name := range slices.Sorted(maps.Keys(variants)) {
		w := newFixture(t, variants[name]...).finish(1)
		text += fmt.Sprintf("%s: %s %v\n", name, w.State().Digest(), w.outcome.Metrics)
	}
	return text
}

// TestGoldenDigests holds every processor and kernel level to the same bits. A change
// that moves them on purpose raises tensor.Numerics, and then runs this test with -update.
func TestGoldenDigests(t *testing.T) {
	const path = "testdata/golden.txt"
	for _, level := range kernel.Available() {
		t.Run(fmt.Sprint(level), func(t *testing.T) {
			defer kernel.Use(level)()
			got := digests(t)
			if *update && level == kernel.Portable {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if want := string(must(os.ReadFile(path))); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
		})
	}
}
