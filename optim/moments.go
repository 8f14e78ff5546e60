package optim

import (
	"math"

	"github.com/lockstep/lockstep/tensor/vec"
)

// moments holds what Adam and its relatives share: moving averages of the
// gradient and of its square, and the corrections for their start at zero.
type moments struct {
	LR    float64    `json:"lr" range:"[0,inf)" help:"learning rate"`
	Betas [2]float64 `json:"betas" range:"[0,1)" help:"decay of the averages of the gradient and of its size"`
	Eps   float64    `json:"eps" range:"[1e-20,inf)" help:"added to the denominator"`
}

func defaultMoments(lr, eps float64) moments {
	return moments{LR: lr, Betas: [2]float64{0.9, 0.999}, Eps: eps}
}

// The places of the bias corrections, 1 - beta^t, among the scalars.
const (
	correction1 = iota
	correction2
)

func (o moments) Rate() float64   { return o.LR }
func (moments) Slots() []string   { return []string{"exp_avg", "exp_avg_sq"} }
func (moments) Scalars() []string { return []string{"bias_correction1", "bias_correction2"} }

func (o moments) Advance(scalars []float64, _ int64) {
	scalars[correction1] = nextCorrection(scalars[correction1], o.Betas[0])
	scalars[correction2] = nextCorrection(scalars[correction2], o.Betas[1])
}

// nextCorrection turns 1 - beta^t into 1 - beta^(t+1).
func nextCorrection(correction, beta float64) float64 { return float64(beta*correction) + (1 - beta) }

// update returns Adam's update, which its relatives adjust.
func (o moments) update(c *Chunk, d decay) vec.Update {
	u := c.update(d)
	u.Mean, u.Square = averaging(o.Betas[0]), averaging(o.Betas[1])
	u.OnMean = float32(-c.Rate / c.Scalars[correction1])
	u.Root, u.Eps = float32(1/math.Sqrt(c.Scalars[correction2])), float32(o.Eps)
	return u
}

func averaging(beta float64) vec.Mix { return vec.Mix{Old: float32(beta), New: float32(1 - beta)} }

func average(dst []float32, beta float64, x []float32) {
	vec.Blend(dst, float32(beta), float32(1-beta), x)
}

func averageSquare(dst []float32, beta float64, x []float32) {
	vec.BlendSquare(dst, float32(beta), float32(1-beta), x)
}
