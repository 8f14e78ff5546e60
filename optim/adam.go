package optim

import (
	"math"

	"github.com/lockstep/lockstep/tensor/vec"
)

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

func (o adam) Update(c *Chunk) {
	o.apply(c)
	mean, square := o.average(c)
	if o.AMSGrad {
		largest := c.Slot("max_exp_avg_sq")
		vec.Max(largest, square)
		square = largest
	}
	// Correcting the rate and eps spares a division of every square.
	root := math.Sqrt(c.Scalars[correction2])
	vec.AddOverRoot(c.Weights, float32(-c.Rate*root/c.Scalars[correction1]), mean, square, float32(o.Eps*root))
}
