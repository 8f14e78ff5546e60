package optim

import (
	"math"

	"github.com/lockstep/lockstep/tensor/vec"
)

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

func (o rAdam) Update(c *Chunk) {
	o.apply(c)
	mean, square := o.average(c)
	rate := -c.Rate / c.Scalars[correction1]
	if r := c.Scalars[rectification]; r > 0 {
		vec.AddOverRoot(c.Weights, float32(rate*r), mean, square, float32(o.Eps))
	} else {
		vec.AddScaled(c.Weights, float32(rate), mean)
	}
}
