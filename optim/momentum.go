package optim

func init() { Register("momentum", momentum{LR: 1e-2, Beta: 0.9}) }

type momentum struct {
	LR             float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
	Beta           float64 `json:"beta" range:"[0,1)" help:"decay of the average gradient"`
	BiasCorrection bool    `json:"bias_correction" help:"divide the average by 1 - beta^t"`
	WeightDecay    float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
}

func (momentum) Summary() string   { return "steps along a moving average of the gradient" }
func (o momentum) Rate() float64   { return o.LR }
func (momentum) Slots() []string   { return []string{"velocity"} }
func (momentum) Scalars() []string { return []string{"bias_correction"} }

func (o momentum) Advance(scalars []float64, _ int64) {
	scalars[0] = nextCorrection(scalars[0], o.Beta)
}

func (momentum) fused() bool { return true }

func (o momentum) Update(c *Chunk) {
	u, rate := c.update(decay{WeightDecay: o.WeightDecay}), c.Rate
	if o.BiasCorrection {
		rate /= c.Scalars[0]
	}
	u.Mean, u.OnMean = averaging(o.Beta), float32(-rate)
	c.finite = u.Momentum(c.Weights, c.Gradient, c.Slot("velocity"))
}
