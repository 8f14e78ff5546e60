package optim

import "github.com/lockstep/lockstep/tensor/portable"

func init() { Register("nadam", nAdam{moments: defaultMoments(2e-3, 1e-8), MomentumDecay: 4e-3}) }

type nAdam struct {
	moments
	decay
	MomentumDecay float64 `json:"momentum_decay" range:"[0,inf)" help:"how fast the momentum rises from half of the first beta"`
}

// The places of NAdam's own scalars.
const (
	muNow = correction2 + 1 + iota
	muNext
	muProduct
)

func (nAdam) Summary() string { return "adam with Nesterov momentum" }

func (o nAdam) Scalars() []string { return append(o.moments.Scalars(), "mu", "mu_next", "mu_product") }

func (o nAdam) Advance(scalars []float64, count int64) {
	o.moments.Advance(scalars, count)
	if count == 1 {
		scalars[muNext], scalars[muProduct] = o.mu(1), 1
	}
	scalars[muNow], scalars[muNext] = scalars[muNext], o.mu(count+1)
	scalars[muProduct] *= scalars[muNow]
	if scalars[muProduct] < 1e-30 { // too small to matter, and on its way to denormal
		scalars[muProduct] = 0
	}
}

func (o nAdam) mu(count int64) float64 {
	return o.Betas[0] * (1 - float64(0.5*portable.Pow(0.96, float64(count)*o.MomentumDecay)))
}

func (nAdam) fused() bool { return true }

func (o nAdam) Update(c *Chunk) {
	u := o.update(c, o.decay)
	now, next, product := c.Scalars[muNow], c.Scalars[muNext], c.Scalars[muProduct]
	u.OnGrad, u.OnMean = float32(-c.Rate*(1-now)/(1-product)), float32(-c.Rate*next/(1-float64(product*next)))
	c.finite = u.Adam(c.Weights, c.Gradient, c.Slot("exp_avg"), c.Slot("exp_avg_sq"))
}
