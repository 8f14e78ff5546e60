package optim

import (
	"math"

	"github.com/lockstep/lockstep/tensor/vec"
)

// cholesky factors a symmetric matrix as LL'. gonum's gives other bits on other
// processors, so it is only this one's oracle. The matrix is read from the
// diagonal and above, which stay as they are; L goes below, and its diagonal in roots.
type cholesky struct {
	n            int
	cells, roots []float32
}

// pivotNoise is the share of a diagonal element below which a pivot is only rounding.
const pivotNoise = 1e-6

func (c cholesky) row(i int) []float32 { return c.cells[i*c.n : (i+1)*c.n] }

// factor adds damping to the diagonal, and reports whether that matrix is positive definite.
func (c cholesky) factor(damping float64) bool {
	const band = 16 // rows that stay in the cache while each earlier row passes by once
	for top := 0; top < c.n; top += band {
		end := min(top+band, c.n)
		for j := range end {
			earlier := c.row(j)
			if j >= top {
				diagonal := float64(earlier[j]) + damping
				pivot := diagonal - vec.SumSquares(earlier[:j])
				if positive := pivot > pivotNoise*math.Abs(diagonal); !positive {
					return false
				}
				c.roots[j] = float32(math.Sqrt(pivot))
			}
			for i := max(top, j+1); i < end; i++ {
				c.row(i)[j] = float32((float64(earlier[i]) - vec.Dot(c.row(i)[:j], earlier[:j])) / float64(c.roots[j]))
			}
		}
	}
	return true
}

// solve replaces b with the x for which LL'x = b.
func (c cholesky) solve(b []float32) {
	for i := range b {
		b[i] = float32((float64(b[i]) - vec.Dot(c.row(i)[:i], b[:i])) / float64(c.roots[i]))
	}
	for i := c.n - 1; i >= 0; i-- {
		b[i] /= c.roots[i]
		vec.AddScaled(b[:i], -b[i], c.row(i)[:i])
	}
}
