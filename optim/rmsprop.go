package optim

import "github.com/lockstep/lockstep/tensor/vec"

func init() { Register("rmsprop", rmsprop{LR: 1e-2, Alpha: 0.99, Eps: 1e-8}) }

type rmsprop struct {
	LR          float64 `json:"lr" range:"[0,inf)" help:"learning rate"`
	Alpha       float64 `json:"alpha" range:"[0,1)" help:"decay of the average square"`
	Eps         float64 `json:"eps" range:"[1e-20,inf)" help:"added to the denominator"`
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
	Momentum    float64 `json:"momentum" range:"[0,1)" help:"share of the velocity that each step keeps"`
	Centered    bool    `json:"centered" help:"divide by the gradient's standard deviation instead"`
}

func (rmsprop) Summary() string { return "steps scaled for each weight by its gradient's recent size" }
func (o rmsprop) Rate() float64 { return o.LR }

func (o rmsprop) Slots() []string {
	slots := []string{"square_avg"}
	if o.Centered {
		slots = append(slots, "grad_avg")
	}
	if o.Momentum != 0 {
		slots = append(slots, "momentum_buffer")
	}
	return slots
}

func (o rmsprop) fused() bool { return !o.Centered && o.Momentum == 0 }

func (o rmsprop) Update(c *Chunk) {
	square := c.Slot("square_avg")
	if o.fused() {
		u := c.update(decay{WeightDecay: o.WeightDecay})
		u.Square, u.OnGrad, u.Root, u.Eps = averaging(o.Alpha), float32(-c.Rate), 1, float32(o.Eps)
		c.finite = u.Adaptive(c.Weights, c.Gradient, square)
		return
	}
	c.DecayGradient(o.WeightDecay)
	averageSquare(square, o.Alpha, c.Gradient)
	mean := c.Scratch
	if o.Centered {
		mean = c.Slot("grad_avg")
		average(mean, o.Alpha, c.Gradient)
	} else {
		clear(mean)
	}
	direction := c.Gradient
	vec.OverDeviation(direction, square, mean, float32(o.Eps))
	if o.Momentum != 0 {
		direction = c.Slot("momentum_buffer")
		vec.Blend(direction, float32(o.Momentum), 1, c.Gradient)
	}
	vec.AddScaled(c.Weights, float32(-c.Rate), direction)
}
