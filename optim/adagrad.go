package optim

import "github.com/lockstep/lockstep/tensor/vec"

func init() { Register("adagrad", adagrad{LR: 1e-2, Eps: 1e-10}) }

type adagrad struct {
	LR          float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
	LRDecay     float64 `json:"lr_decay" range:"[0,inf)" help:"the rate is divided by 1 + lr_decay times the updates so far"`
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
	Initial     float64 `json:"initial_accumulator_value" range:"[0,1e30]" help:"where each sum of squares starts"`
	Eps         float64 `json:"eps" range:"[1e-20,inf)" help:"added to the denominator"`
}

func (adagrad) Summary() string {
	return "steps that shrink with each weight's sum of squared gradients"
}
func (o adagrad) Rate() float64 { return o.LR }
func (adagrad) Slots() []string { return []string{"sum"} }

func (adagrad) fused() bool { return true }

func (o adagrad) Update(c *Chunk) {
	u, sum := c.update(decay{WeightDecay: o.WeightDecay}), c.Slot("sum")
	if c.Count == 1 {
		vec.Fill(sum, float32(o.Initial))
	}
	u.Square, u.Root, u.Eps = vec.Mix{Old: 1, New: 1}, 1, float32(o.Eps)
	u.OnGrad = float32(-c.Rate / (1 + float64(float64(c.Count-1)*o.LRDecay)))
	c.finite = u.Adaptive(c.Weights, c.Gradient, sum)
}
