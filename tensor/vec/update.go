package vec

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernel"
)

// Update holds the factors of an optimizer's whole update, which each method does in one loop:
//
//	g      = Scale*grad + Decay*w
//	mean   = Mean.Old*mean + Mean.New*g
//	square = Square.Old*square + Square.New*g*g
//	w      = Keep*w + (OnGrad*g + OnMean*mean) / (Root*sqrt(square) + Eps)
//
// The methods differ in which vectors they have. Each leaves grad alone, sets
// denormal results to 0, and reports whether all that it wrote is finite.
type Update struct {
	Scale, Decay, Keep float32
	Mean, Square       Mix
	OnGrad, OnMean     float32
	Root, Eps          float32
}

// Mix holds the factors of a running average or sum.
type Mix struct{ Old, New float32 }

// Plain has no mean and no divisor.
func (u *Update) Plain(w, grad []float32) bool {
	return kernel.UpdatePlain(w, grad, u.Scale, u.Decay, u.Keep, u.OnGrad) <= math.MaxFloat32
}

// Momentum has no divisor.
func (u *Update) Momentum(w, grad, mean []float32) bool {
	return kernel.UpdateMomentum(w, grad, u.Scale, u.Decay, u.Keep, mean, u.Mean.Old, u.Mean.New, u.OnGrad, u.OnMean) <= math.MaxFloat32
}

// Adaptive has no mean.
func (u *Update) Adaptive(w, grad, square []float32) bool {
	return kernel.UpdateAdaptive(w, grad, u.Scale, u.Decay, u.Keep, u.OnGrad, square, u.Square.Old, u.Square.New, u.Root, u.Eps) <= math.MaxFloat32
}

// Adam is the whole formula.
func (u *Update) Adam(w, grad, mean, square []float32) bool {
	return kernel.UpdateAdam(w, grad, u.Scale, u.Decay, u.Keep, mean, u.Mean.Old, u.Mean.New, u.OnGrad, u.OnMean,
		square, u.Square.Old, u.Square.New, u.Root, u.Eps) <= math.MaxFloat32
}

// AMSGrad sets peak = max(peak, square), and takes the root of that.
func (u *Update) AMSGrad(w, grad, mean, square, peak []float32) bool {
	return kernel.UpdateAMSGrad(w, grad, u.Scale, u.Decay, u.Keep, mean, u.Mean.Old, u.Mean.New, u.OnGrad, u.OnMean,
		square, u.Square.Old, u.Square.New, peak, u.Root, u.Eps) <= math.MaxFloat32
}

// Adamax sets peak = max(Square.Old*peak, |g| + Eps), and divides by that.
func (u *Update) Adamax(w, grad, mean, peak []float32) bool {
	return kernel.UpdateAdamax(w, grad, u.Scale, u.Decay, u.Keep, mean, u.Mean.Old, u.Mean.New, u.OnGrad, u.OnMean,
		peak, u.Square.Old, u.Eps) <= math.MaxFloat32
}
