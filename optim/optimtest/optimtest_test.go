package optimtest

import (
	"slices"
	"sync/atomic"
	"testing"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor/vec"
)

// flawed is gradient descent with one of the mistakes that an author might make.
type flawed struct {
	Flaw string `json:"flaw"`
}

var (
	hiddenCount atomic.Int64
	escaped     atomic.Pointer[[]float32]
)

func init() { optim.Register("flawed", flawed{}) }

func (flawed) Summary() string { return "" }
func (flawed) Rate() float64   { return 0.1 }
func (flawed) Slots() []string { return []string{"last"} }

func (o flawed) Ahead(at []float32, c *optim.Chunk) {
	copy(at, c.Weights)
	if o.Flaw == "writes early" {
		vec.AddScalar(c.Slot("last"), 1)
	}
}

func (o flawed) Update(c *optim.Chunk) {
	rate := float32(c.Rate)
	switch o.Flaw {
	case "stands still":
		rate = 0
	case "hides memory":
		rate += float32(hiddenCount.Add(1)) / 1e7
	case "depends on the processor":
		rate += float32(kernel.Active()) / 1000
	case "divides by zero":
		vec.Div(c.Slot("last"), c.Gradient)
	case "allocates":
		clone := slices.Clone(c.Gradient)
		escaped.Store(&clone)
	}
	vec.AddScaled(c.Weights, -rate, c.Gradient)
}

func TestASoundRulePasses(t *testing.T) { Run(t, "flawed", nil) }

func TestEachCheckFindsItsFlaw(t *testing.T) {
	flaws := map[string]string{
		"Converges":               "stands still",
		"SameBitsOnAnyProcessor":  "depends on the processor",
		"SameBitsAfterRestore":    "hides memory",
		"FailedStepLeavesNoTrace": "writes early",
		"SurvivesOddGradients":    "divides by zero",
		"AllocatesNothing":        "allocates",
	}
	if len(kernel.Available()) == 1 {
		flaws["SameBitsOnAnyProcessor"] = "hides memory"
	}
	for _, check := range checks {
		s, err := newSubject("flawed", map[string]any{"flaw": flaws[check.Name]})
		if err != nil {
			t.Fatal(err)
		}
		if check.On(s) == nil {
			t.Errorf("%s passes a rule that %s", check.Name, flaws[check.Name])
		}
	}
}
