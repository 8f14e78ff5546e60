package optim

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Rule is an optimizer that updates each weight from its own gradient and slots.
// Its methods are called from several threads at once, and must not allocate.
// It may also be a [Counter], a [LookAhead] or a [PerTensor].
type Rule interface {
	Method
	// Rate returns the learning rate, before the schedule.
	Rate() float64
	// Slots names the rule's vectors. Each has a float32 for every weight, and starts as zeros.
	Slots() []string
	// Update changes one chunk's weights and slots.
	Update(c *Chunk)
}

// Counter is a Rule that keeps numbers shared by all weights, such as a bias correction.
type Counter interface {
	Rule
	// Scalars names the numbers. They are slots in the state, and start as zeros.
	Scalars() []string
	// Advance brings the numbers up to date before update number count, the first being 1.
	Advance(scalars []float64, count int64)
}

// LookAhead is a Rule that takes its gradient somewhere other than at the weights.
type LookAhead interface {
	Rule
	// Ahead fills at with that place. It changes nothing in c, which has no Gradient, Rate or Scalars yet.
	Ahead(at []float32, c *Chunk)
}

// PerTensor is a Rule that sees each tensor whole before it updates it. A step
// calls Direct on every chunk, then Rescale on every tensor, then Update on every chunk.
type PerTensor interface {
	Rule
	// Direct replaces c.Gradient with the direction of the update, and may change the slots.
	Direct(c *Chunk)
	// Rescale returns a factor for the tensor's learning rate, and may change its direction.
	Rescale(t *Tensor) float64
	// Scratch returns how many float32 Rescale needs for the tensor.
	Scratch(info tensor.Info) int
}

// Tensor is one tensor in the middle of a PerTensor's step.
type Tensor struct {
	tensor.Info
	Direction                 []float32
	WeightNorm, DirectionNorm float64
	// Decays is false if no_decay matches the tensor.
	Decays  bool
	Scratch []float32

	products *gemm.Multiplier
}

// Chunk is a piece of one tensor, small enough to stay in the processor's first
// cache, so a rule of several vector operations still passes over memory once.
type Chunk struct {
	Weights []float32
	// Gradient is the batch's mean, with penalties and clipping. The rule may overwrite it.
	Gradient []float32
	// Scratch is as long as Weights, and holds nothing of use.
	Scratch []float32
	// Rate is the learning rate of this step.
	Rate float64
	// Count numbers the updates from 1. A skipped step is not counted.
	Count int64
	// Scalars are a Counter's numbers, in the order of their names. They are only to be read.
	Scalars []float64

	part     *part
	from, to int
	names    []string
	slots    [][]float32
	scale    float32 // of Gradient; 1 but for a fusedRule
	finite   bool    // a fusedRule's word that all it wrote is finite
}

// Slot returns the chunk's piece of the named slot.
func (c *Chunk) Slot(name string) []float32 {
	for i, own := range c.names {
		if own == name {
			return c.slots[i][c.from:c.to:c.to]
		}
	}
	panic(fmt.Sprintf("optim: %q is not among the rule's Slots %q", name, c.names))
}

// Shape returns the shape of the tensor that the chunk belongs to.
func (c *Chunk) Shape() []int { return c.part.Shape }

// DecayGradient adds decay*Weights to Gradient, as Adam does, unless no_decay matches the tensor.
func (c *Chunk) DecayGradient(decay float64) {
	if decay != 0 && c.part.decays {
		vec.AddScaled(c.Gradient, float32(decay), c.Weights)
	}
}

// DecayWeights multiplies Weights by 1 - Rate*decay, as AdamW does, unless no_decay matches the tensor.
func (c *Chunk) DecayWeights(decay float64) {
	if keep := c.keep(decay); keep != 1 {
		vec.Blend(c.Weights, keep, 0, c.Weights)
	}
}

// keep returns the share of each weight that decoupled decay leaves.
func (c *Chunk) keep(decay float64) float32 {
	if !c.part.decays {
		return 1
	}
	return float32(1 - float64(c.Rate*decay))
}
