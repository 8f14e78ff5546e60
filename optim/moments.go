package optim

import "github.com/lockstep/lockstep/tensor/vec"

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

// average updates both averages, and returns them.
func (o moments) average(c *Chunk) (mean, square []float32) {
	mean, square = c.Slot("exp_avg"), c.Slot("exp_avg_sq")
	average(mean, o.Betas[0], c.Gradient)
	averageSquare(square, o.Betas[1], c.Gradient)
	return mean, square
}

func average(dst []float32, decay float64, x []float32) {
	vec.Blend(dst, float32(decay), float32(1-decay), x)
}

func averageSquare(dst []float32, decay float64, x []float32) {
	vec.BlendSquare(dst, float32(decay), float32(1-decay), x)
}

// decay is the weight decay of the rules that offer both kinds.
type decay struct {
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
	Decoupled   bool    `json:"decoupled_weight_decay" help:"shrink the weights by lr times weight_decay instead, as adamw does"`
}

func (o decay) apply(c *Chunk) {
	if o.Decoupled {
		c.DecayWeights(o.WeightDecay)
	} else {
		c.DecayGradient(o.WeightDecay)
	}
}
