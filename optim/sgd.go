package optim

import (
	"errors"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("sgd", sgd{LR: 1e-3}) }

type sgd struct {
	LR          float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
	Momentum    float64 `json:"momentum" range:"[0,1)" help:"share of the velocity that each step keeps"`
	Dampening   float64 `json:"dampening" range:"[0,1]" help:"share of the gradient that is kept out of the velocity"`
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
	Nesterov    bool    `json:"nesterov" help:"step along the gradient plus the next velocity"`
}

func (sgd) Summary() string { return "stochastic gradient descent, with optional momentum" }
func (o sgd) Rate() float64 { return o.LR }

func (o sgd) Validate() error {
	if o.Nesterov && (o.Momentum == 0 || o.Dampening != 0) {
		return option.At("nesterov", errors.New("needs a momentum above 0, such as 0.9, and no dampening"))
	}
	return nil
}

func (o sgd) Slots() []string {
	if o.Momentum == 0 {
		return nil
	}
	return []string{"momentum_buffer"}
}

func (o sgd) Update(c *Chunk) {
	c.DecayGradient(o.WeightDecay)
	direction := c.Gradient
	if o.Momentum != 0 {
		velocity, share := c.Slot("momentum_buffer"), 1-o.Dampening
		if c.Count == 1 {
			share = 1
		}
		vec.Blend(velocity, float32(o.Momentum), float32(share), c.Gradient)
		if o.Nesterov {
			vec.AddScaled(direction, float32(o.Momentum), velocity)
		} else {
			direction = velocity
		}
	}
	vec.AddScaled(c.Weights, float32(-c.Rate), direction)
}
