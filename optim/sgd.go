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

func (sgd) fused() bool { return true }

func (o sgd) Update(c *Chunk) {
	u, rate := c.update(decay{WeightDecay: o.WeightDecay}), float32(-c.Rate)
	if o.Momentum == 0 {
		u.OnGrad = rate
		c.finite = u.Plain(c.Weights, c.Gradient)
		return
	}
	u.Mean, u.OnMean = vec.Mix{Old: float32(o.Momentum), New: float32(1 - o.Dampening)}, rate
	if c.Count == 1 {
		u.Mean.New = 1
	}
	if o.Nesterov {
		u.OnGrad, u.OnMean = rate, float32(-c.Rate*o.Momentum)
	}
	c.finite = u.Momentum(c.Weights, c.Gradient, c.Slot("momentum_buffer"))
}
