package loss

import "github.com/lockstep/lockstep/tensor/vec"

// Curved is a Loss with a second derivative.
type Curved interface {
	// Curve fills dst with the Hessian of each row's loss, for its outputs, times that row of v.
	Curve(dst, outputs, v []float32)
}

// Curve follows Compare. The Hessian is diag(p) - pp', for the probabilities p.
func (c *crossEntropy) Curve(dst, outputs, v []float32) {
	vec.Softmax(dst, outputs, c.width, c.logSumExp)
	for from := 0; from < len(dst); from += c.width {
		p, along := dst[from:from+c.width], v[from:from+c.width]
		mean := float32(vec.Dot(p, along))
		for i := range p {
			p[i] *= along[i] - mean
		}
	}
}

func (s squaredError) Curve(dst, _, v []float32) { vec.ScaleTo(dst, v, 2/float32(s.width)) }
