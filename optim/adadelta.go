package optim

import "github.com/lockstep/lockstep/tensor/vec"

func init() { Register("adadelta", adadelta{LR: 1, Rho: 0.9, Eps: 1e-6}) }

type adadelta struct {
	LR          float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
	Rho         float64 `json:"rho" range:"[0,1)" help:"decay of both average squares"`
	Eps         float64 `json:"eps" range:"[1e-20,inf)" help:"added under both roots"`
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
}

func (adadelta) Summary() string { return "rmsprop that takes its step size from its own recent steps" }
func (o adadelta) Rate() float64 { return o.LR }
func (adadelta) Slots() []string { return []string{"square_avg", "acc_delta"} }

func (o adadelta) Update(c *Chunk) {
	c.DecayGradient(o.WeightDecay)
	gradients, steps := c.Slot("square_avg"), c.Slot("acc_delta")
	averageSquare(gradients, o.Rho, c.Gradient)
	vec.TimesRootRatio(c.Gradient, steps, gradients, float32(o.Eps))
	averageSquare(steps, o.Rho, c.Gradient)
	vec.AddScaled(c.Weights, float32(-c.Rate), c.Gradient)
}
