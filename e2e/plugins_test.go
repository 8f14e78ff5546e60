package e2e

import (
	"os"
	"time"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor/vec"
)

// plainVariable leaves the plug-in out, as a stock binary would.
const plainVariable = "E2E_NO_PLUGINS"

// scripted is SGD with momentum that can also be slow, panic or crash.
type scripted struct {
	LR      float64 `json:"lr"`
	PanicAt int64   `json:"panic_at"`
	CrashAt int64   `json:"crash_at"`
}

func registerPlugins() {
	if os.Getenv(plainVariable) == "" {
		optim.Register("scripted", scripted{LR: 0.01})
	}
}

func (scripted) Summary() string   { return "misbehaves on cue" }
func (s scripted) Rate() float64   { return s.LR }
func (scripted) Slots() []string   { return []string{"velocity"} }
func (scripted) Scalars() []string { return []string{"unused"} }

func (s scripted) Advance(_ []float64, count int64) {
	switch count {
	case s.PanicAt:
		panic("the plug-in has a bug")
	case s.CrashAt:
		go panic("the plug-in has a worse bug")
		select {}
	}
	pace, _ := time.ParseDuration(os.Getenv(harness.PaceVariable))
	time.Sleep(pace)
}

func (scripted) Update(c *optim.Chunk) {
	velocity := c.Slot("velocity")
	vec.ScaleAdd(velocity, 0.9, c.Gradient)
	vec.AddScaled(c.Weights, float32(-c.Rate), velocity)
}
