//go:build peers

package e2e

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// Each folder testdata/stored/torch-v* has the model of inputs/torch.yaml, with tied weights, and what `coord predict`
// printed for inputs/rows.csv. Another PyTorch may round otherwise, so the figures need only be near.
func TestTorchModelsThatEachReleaseStoredStillPredict(t *testing.T) {
	sh := newShell(t)
	cells := func(text string) (all []string) {
		rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
		harness.Check(t, err)
		for _, row := range rows {
			all = append(all, row...)
		}
		return all
	}
	models, _ := filepath.Glob(stored("torch-v*", "model.safetensors"))
	if len(models) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, model := range models {
		printed, err := os.ReadFile(filepath.Join(filepath.Dir(model), "predictions.csv"))
		harness.Check(t, err)
		got, want := cells(sh.coord("predict", model, stored("inputs", "rows.csv"), "--python", *python).Stdout()), cells(string(printed))
		if len(got) != len(want) {
			t.Fatalf("%s gave %q", model, got)
		}
		for i := range want {
			a, _ := strconv.ParseFloat(got[i], 64)
			if b, err := strconv.ParseFloat(want[i], 64); got[i] != want[i] && (err != nil || !(math.Abs(a-b) < 1e-5)) {
				t.Errorf("%s gave %s, want %s", model, got[i], want[i])
			}
		}
	}
}
