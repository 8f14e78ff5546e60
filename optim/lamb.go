package optim

import (
	"math"

	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("lamb", lamb{moments: defaultMoments(1e-3, 1e-6), WeightDecay: 1e-2}) }

type lamb struct {
	moments
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its direction"`
}

func (lamb) Summary() string {
	return "adam with steps in proportion to each tensor's norm, for large batches"
}
func (lamb) Scratch(tensor.Info) int { return 0 }

func (o lamb) Direct(c *Chunk) {
	mean, square := c.Slot("exp_avg"), c.Slot("exp_avg_sq")
	average(mean, o.Betas[0], c.Gradient)
	averageSquare(square, o.Betas[1], c.Gradient)
	root := math.Sqrt(c.Scalars[correction2])
	clear(c.Gradient)
	vec.AddOverRoot(c.Gradient, float32(root/c.Scalars[correction1]), mean, square, float32(o.Eps*root))
	c.DecayGradient(o.WeightDecay)
}

func (lamb) Rescale(t *Tensor) float64 { return trustRatio(t.WeightNorm, t.DirectionNorm) }

func (lamb) Update(c *Chunk) { vec.AddScaled(c.Weights, float32(-c.Rate), c.Gradient) }
