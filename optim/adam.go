package optim

func init() { Register("adam", adam{moments: defaultMoments(1e-3, 1e-8)}) }

type adam struct {
	moments
	decay
	AMSGrad bool `json:"amsgrad" help:"divide by the largest average square so far"`
}

func (adam) Summary() string { return "momentum, scaled for each weight by its gradient's recent size" }

func (o adam) Slots() []string {
	if o.AMSGrad {
		return append(o.moments.Slots(), "max_exp_avg_sq")
	}
	return o.moments.Slots()
}

func (adam) fused() bool { return true }

func (o adam) Update(c *Chunk) {
	u, mean, square := o.update(c, o.decay), c.Slot("exp_avg"), c.Slot("exp_avg_sq")
	if o.AMSGrad {
		c.finite = u.AMSGrad(c.Weights, c.Gradient, mean, square, c.Slot("max_exp_avg_sq"))
	} else {
		c.finite = u.Adam(c.Weights, c.Gradient, mean, square)
	}
}
