package optim

func init() { Register("adamw", adamW{moments: defaultMoments(1e-3, 1e-8), WeightDecay: 1e-2}) }

type adamW struct {
	moments
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"each step shrinks the weights by lr times this"`
	AMSGrad     bool    `json:"amsgrad" help:"divide by the largest average square so far"`
}

func (adamW) Summary() string   { return "adam with weight decay kept apart from the gradient" }
func (o adamW) Slots() []string { return o.adam().Slots() }
func (adamW) fused() bool       { return true }
func (o adamW) Update(c *Chunk) { o.adam().Update(c) }

func (o adamW) adam() adam {
	return adam{moments: o.moments, WeightDecay: o.WeightDecay, Decoupled: true, AMSGrad: o.AMSGrad}
}
