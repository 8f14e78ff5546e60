package optim

import "github.com/lockstep/lockstep/tensor/portable"

func init() { RegisterSchedule("step", stepped{StepSize: 1000, Gamma: 0.1}) }

type stepped struct {
	endless
	StepSize int64   `json:"step_size" range:"[1,inf)" help:"steps between drops"`
	Gamma    float64 `json:"gamma" range:"(0,1]" help:"factor of each drop"`
}

func (stepped) Summary() string { return "drops by a factor every so many steps" }

func (s stepped) Rate(base float64, step, _ int64) float64 {
	return base * portable.Pow(s.Gamma, float64(step/s.StepSize))
}
