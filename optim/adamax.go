package optim

import "github.com/lockstep/lockstep/tensor/vec"

func init() { Register("adamax", adamax{moments: defaultMoments(2e-3, 1e-8)}) }

type adamax struct {
	moments
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
}

func (adamax) Summary() string { return "adam, scaled by the gradient's recent peak" }
func (adamax) Slots() []string { return []string{"exp_avg", "exp_inf"} }

func (o adamax) Update(c *Chunk) {
	c.DecayGradient(o.WeightDecay)
	mean, peak := c.Slot("exp_avg"), c.Slot("exp_inf")
	average(mean, o.Betas[0], c.Gradient)
	vec.AdamaxStep(c.Weights, peak, mean, c.Gradient, float32(o.Betas[1]), float32(o.Eps), float32(-c.Rate/c.Scalars[correction1]))
}
