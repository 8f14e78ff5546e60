package optim

import "math"

func init() { Register("radam", rAdam{moments: defaultMoments(1e-3, 1e-8)}) }

type rAdam struct {
	moments
	decay
}

// rectification is the place of RAdam's own scalar, which is 0 while the squares are too few to trust.
const rectification = correction2 + 1

func (rAdam) Summary() string { return "adam that warms itself up" }

func (o rAdam) Scalars() []string { return append(o.moments.Scalars(), "rectification") }

func (o rAdam) Advance(scalars []float64, count int64) {
	o.moments.Advance(scalars, count)
	correction, limit := scalars[correction2], 2/(1-o.Betas[1])-1
	if rho := limit - 2*float64(count)*(1-correction)/correction; rho > 5 {
		scalars[rectification] = math.Sqrt(correction * (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho))
	}
}

func (rAdam) fused() bool { return true }

func (o rAdam) Update(c *Chunk) {
	u := o.update(c, o.decay)
	u.Root, u.Eps = 0, 1
	if r := c.Scalars[rectification]; r > 0 {
		u.Root, u.Eps = float32(1/r), float32(o.Eps/r)
	}
	c.finite = u.Adam(c.Weights, c.Gradient, c.Slot("exp_avg"), c.Slot("exp_avg_sq"))
}
