package optim

import "github.com/lockstep/lockstep/tensor/vec"

// fusedRule is a Rule whose Update is one call of a vec.Update. That loop also
// averages the gradient and checks its own results, so it takes a whole block at a time.
type fusedRule interface{ fused() bool }

// decay is the weight decay of the rules that offer both kinds.
type decay struct {
	WeightDecay float64 `json:"weight_decay" range:"[0,inf)" help:"share of each weight that is added to its gradient"`
	Decoupled   bool    `json:"decoupled_weight_decay" help:"shrink the weights by lr times weight_decay instead, as adamw does"`
}

// update returns a vec.Update that averages the chunk's gradient and decays its weights.
func (c *Chunk) update(d decay) vec.Update {
	u := vec.Update{Scale: c.scale, Keep: 1}
	if d.Decoupled {
		u.Keep = c.keep(d.WeightDecay)
	} else if c.part.decays {
		u.Decay = float32(d.WeightDecay)
	}
	return u
}
