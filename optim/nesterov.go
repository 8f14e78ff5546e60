package optim

import "github.com/lockstep/lockstep/tensor/vec"

func init() { Register("nesterov", nesterov{LR: 1e-3, Beta: 0.9}) }

type nesterov struct {
	LR          float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
	Beta        float64 `json:"beta" range:"[0,1)" help:"share of the velocity that each step keeps"`
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
}

func (nesterov) Summary() string { return "momentum that takes the gradient where it is about to land" }
func (o nesterov) Rate() float64 { return o.LR }
func (nesterov) Slots() []string { return []string{"velocity"} }

func (o nesterov) Ahead(at []float32, c *Chunk) {
	copy(at, c.Weights)
	vec.AddScaled(at, float32(-o.Beta), c.Slot("velocity"))
}

func (o nesterov) Update(c *Chunk) {
	o.Ahead(c.Weights, c) // first, so that the decay too is taken ahead
	c.DecayGradient(o.WeightDecay)
	vec.AddScaled(c.Weights, float32(-c.Rate), c.Gradient)
	vec.Blend(c.Slot("velocity"), float32(o.Beta), float32(c.Rate), c.Gradient)
}
