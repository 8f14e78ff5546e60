package optim

import (
	"context"
	"math"

	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("newton", newton{DefaultSearch()}) }

type newton struct{ Search }

func (newton) Summary() string { return "Newton's method with the whole Hessian, for small models" }

func (newton) Needs(weights int) (Needs, error) {
	return Needs{Scratch: weights * (weights + 1), Curvature: true}, checkDense(weights, "newton_cg or lbfgs")
}

// Direction solves (H + damping*I) dst = -gradient, with the least damping that it finds to be enough.
func (newton) Direction(ctx context.Context, dst []float32, p *Point) error {
	n := len(dst)
	h := cholesky{n: n, cells: p.Scratch[:n*n], roots: p.Scratch[n*n:]}
	clear(dst)
	largest := 0.0
	for i := range n {
		dst[i] = 1
		if err := p.HessianVector(ctx, h.row(i), dst); err != nil {
			return err
		}
		dst[i] = 0
		largest = max(largest, math.Sqrt(vec.SumSquares(h.row(i))))
	}
	if largest == 0 || !finite(largest) {
		return nil // no direction, so the step follows the gradient
	}
	// No eigenvalue is below -n*largest.
	for damping := 0.0; damping <= 8*float64(n)*largest; damping = max(4*damping, pivotNoise*largest) {
		if h.factor(damping) {
			vec.ScaleTo(dst, p.Gradient, -1)
			h.solve(dst)
			break
		}
	}
	return nil
}
