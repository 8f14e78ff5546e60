package optim

import (
	"context"

	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// inverseHessian holds what BFGS and DFP share: a dense estimate H of the
// inverse Hessian, which each step corrects in the plane of s and Hy.
type inverseHessian struct{ Search }

func (inverseHessian) Needs(weights int) (Needs, error) {
	return Needs{
		Slots:   []tensor.Info{{Name: "inverse_hessian", Type: tensor.Float32, Shape: []int{weights, weights}}},
		Scratch: weights,
	}, checkDense(weights, "lbfgs")
}

func (inverseHessian) Direction(_ context.Context, dst []float32, p *Point) error {
	h := p.Slot("inverse_hessian")
	for i := range dst {
		dst[i] = float32(-vec.Dot(row(h, i), p.Gradient))
	}
	return nil
}

// correction is a*ss' + b*(su' + us') + c*uu', where u = Hy.
type correction struct{ a, b, c float64 }

// correct adds to H the correction that formula gives for s·y and y·Hy.
func (inverseHessian) correct(p *Point, s, y []float32, formula func(sy, yu float64) correction) {
	h, u, sy := p.Slot("inverse_hessian"), p.Scratch, vec.Dot(s, y)
	if p.Learned == 0 {
		clear(h.Bytes)
		scale := float32(sy / vec.SumSquares(y))
		for i := range s {
			row(h, i)[i] = scale
		}
	}
	for i := range u {
		u[i] = float32(vec.Dot(row(h, i), y))
	}
	k := formula(sy, vec.Dot(y, u))
	for i := range u {
		si, ui := float64(s[i]), float64(u[i])
		vec.AddScaled(row(h, i), float32(float64(k.a*si)+float64(k.b*ui)), s)
		vec.AddScaled(row(h, i), float32(float64(k.b*si)+float64(k.c*ui)), u)
	}
}
