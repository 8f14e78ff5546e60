package optim

func init() { Register("adamax", adamax{moments: defaultMoments(2e-3, 1e-8)}) }

type adamax struct {
	moments
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
}

func (adamax) Summary() string { return "adam, scaled by the gradient's recent peak" }
func (adamax) Slots() []string { return []string{"exp_avg", "exp_inf"} }

func (adamax) fused() bool { return true }

func (o adamax) Update(c *Chunk) {
	u := o.update(c, decay{WeightDecay: o.WeightDecay})
	c.finite = u.Adamax(c.Weights, c.Gradient, c.Slot("exp_avg"), c.Slot("exp_inf"))
}
