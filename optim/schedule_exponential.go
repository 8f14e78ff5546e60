package optim

import "github.com/lockstep/lockstep/tensor/portable"

func init() { RegisterSchedule("exponential", exponential{Gamma: 0.999}) }

type exponential struct {
	endless
	Gamma float64 `json:"gamma" range:"(0,1]" help:"factor of each step"`
}

func (exponential) Summary() string { return "falls by a factor at every step" }

func (s exponential) Rate(base float64, step, _ int64) float64 {
	return base * portable.Pow(s.Gamma, float64(step))
}
