package main

import (
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Lion is the optimizer of Chen et al., "Symbolic Discovery of Optimization Algorithms" (2023).
type Lion struct {
	LR          float64    `json:"lr" range:"[0,inf)" help:"learning rate"`
	Betas       [2]float32 `json:"betas" range:"[0,1)" help:"share of the momentum in each step, and in its next value"`
	WeightDecay float64    `json:"weight_decay" range:"[0,inf)" help:"each step shrinks the weights by lr times this"`
}

func init() { optim.Register("lion", Lion{LR: 1e-4, Betas: [2]float32{0.9, 0.99}}) }

// Summary is shown by the optimizers command.
func (Lion) Summary() string { return "equal steps along the sign of the momentum" }

// Rate is where the job's schedule starts from.
func (o Lion) Rate() float64 { return o.LR }

// Slots names the memory, which Lockstep saves and heals.
func (Lion) Slots() []string { return []string{"momentum"} }

// Update is called on one cache-sized chunk at a time.
func (o Lion) Update(c *optim.Chunk) {
	momentum, blend := c.Slot("momentum"), c.Scratch
	copy(blend, momentum)
	vec.Blend(blend, o.Betas[0], 1-o.Betas[0], c.Gradient)
	c.DecayWeights(o.WeightDecay)
	vec.AddScaledSign(c.Weights, float32(-c.Rate), blend)
	vec.Blend(momentum, o.Betas[1], 1-o.Betas[1], c.Gradient)
}
