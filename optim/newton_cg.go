package optim

import (
	"context"
	"math"

	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("newton_cg", newtonCG{Search: DefaultSearch(), MaxCG: 50}) }

type newtonCG struct {
	Search
	MaxCG int `json:"max_cg" range:"[1,100000]" help:"most Hessian-vector products in one step"`
}

func (newtonCG) Summary() string { return "Newton's method by conjugate gradients, with no matrix" }

func (newtonCG) Needs(weights int) (Needs, error) {
	return Needs{Scratch: 3 * weights, Curvature: true}, nil
}

// Direction solves H dst = -gradient, more exactly as the gradient shrinks. It stops
// where H is flat or curves downward; if that is at once, dst is zero and the step follows the gradient.
func (o newtonCG) Direction(ctx context.Context, dst []float32, p *Point) error {
	n := len(dst)
	residual, conjugate, product := p.Scratch[:n], p.Scratch[n:2*n], p.Scratch[2*n:]
	clear(dst)
	vec.ScaleTo(residual, p.Gradient, -1)
	copy(conjugate, residual)
	squares := vec.SumSquares(residual)
	enough := min(0.25, math.Sqrt(squares)) * squares
	steepest := 0.0 // of the curvatures met
	for i := 0; i < o.MaxCG && squares > enough; i++ {
		if err := p.HessianVector(ctx, product, conjugate); err != nil {
			return err
		}
		// Along a flat direction, such as one-hot columns against the bias, the
		// gradient is rounding noise, and solving for it would send the weights far off.
		bend := vec.Dot(conjugate, product)
		length, curvature := squares/bend, bend/vec.SumSquares(conjugate)
		if steepest = max(steepest, curvature); curvature <= pivotNoise*steepest || !finite(length) {
			break
		}
		vec.AddScaled(dst, float32(length), conjugate)
		vec.AddScaled(residual, float32(-length), product)
		previous := squares
		squares = vec.SumSquares(residual)
		vec.ScaleAdd(conjugate, float32(squares/previous), residual)
	}
	return nil
}
