package optim

import (
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("lars", lars{LR: 1, Momentum: 0.9, Trust: 1e-3}) }

type lars struct {
	LR          float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
	Momentum    float64 `json:"momentum" range:"[0,1)" help:"share of the velocity that each step keeps"`
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
	Trust       float64 `json:"trust_coefficient" range:"(0,inf)" help:"size of a step beside its tensor's, at a rate of 1"`
}

func (lars) Summary() string {
	return "momentum with steps in proportion to each tensor's norm, for large batches"
}
func (o lars) Rate() float64         { return o.LR }
func (lars) Slots() []string         { return []string{"velocity"} }
func (lars) Scratch(tensor.Info) int { return 0 }
func (lars) Direct(*Chunk)           {}

func (o lars) Rescale(t *Tensor) float64 {
	size := t.DirectionNorm
	if t.Decays {
		size += float64(o.WeightDecay * t.WeightNorm)
	}
	return o.Trust * trustRatio(t.WeightNorm, size)
}

// trustRatio is 1 where either norm is nothing, so that a tensor of zeros can start to move.
func trustRatio(weights, direction float64) float64 {
	const nothing = 1e-19
	if weights < nothing || direction < nothing {
		return 1
	}
	return weights / direction
}

func (o lars) Update(c *Chunk) {
	c.DecayGradient(o.WeightDecay)
	velocity := c.Slot("velocity")
	vec.Blend(velocity, float32(o.Momentum), float32(c.Rate), c.Gradient)
	vec.AddScaled(c.Weights, -1, velocity)
}
