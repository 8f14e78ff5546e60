package optim

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() {
	Register("muon", muon{
		LR: 1e-3, WeightDecay: 0.1, Momentum: 0.95, Nesterov: true,
		Coefficients: [3]float64{3.4445, -4.7750, 2.0315}, Eps: 1e-7, Iterations: 5, Adjust: "original",
		AdamW: defaultMoments(1e-3, 1e-8),
	})
}

type muon struct {
	LR           float64    `json:"lr" range:"(0,inf)" help:"learning rate of the matrices"`
	WeightDecay  float64    `json:"weight_decay" range:"[0,inf)" help:"each step shrinks the weights by their lr times this"`
	Momentum     float64    `json:"momentum" range:"[0,1)" help:"decay of the average gradient"`
	Nesterov     bool       `json:"nesterov" help:"blend the gradient into the average once more"`
	Coefficients [3]float64 `json:"ns_coefficients" help:"a, b and c of the Newton-Schulz iteration"`
	Eps          float64    `json:"eps" range:"[1e-20,inf)" help:"least norm that a matrix is divided by"`
	Iterations   int        `json:"ns_steps" range:"[1,99]" help:"Newton-Schulz iterations"`
	Adjust       string     `json:"adjust_lr_fn" oneof:"original match_rms_adamw" help:"how a matrix's shape scales its rate"`
	AdamW        moments    `json:"adamw" help:"lr, betas and eps of the tensors that are not matrices"`
}

func (muon) Summary() string                          { return "orthogonalized momentum for matrices, and adamw for the rest" }
func (o muon) Rate() float64                          { return o.LR }
func (o muon) Slots() []string                        { return o.AdamW.Slots() }
func (o muon) Scalars() []string                      { return o.AdamW.Scalars() }
func (o muon) Advance(scalars []float64, count int64) { o.AdamW.Advance(scalars, count) }

// isMatrix also holds for a convolution's filters, which count as one row each.
func isMatrix(shape []int) bool { return len(shape) >= 2 }

func (muon) Scratch(info tensor.Info) int {
	if !isMatrix(info.Shape) || info.Len() == 0 {
		return 0
	}
	side := min(info.Shape[0], info.Len()/info.Shape[0])
	return info.Len() + 2*side*side
}

func (o muon) Direct(c *Chunk) {
	if !isMatrix(c.Shape()) {
		return
	}
	mean := c.Slot("exp_avg")
	average(mean, o.Momentum, c.Gradient)
	if o.Nesterov {
		average(c.Gradient, 1-o.Momentum, mean)
	} else {
		copy(c.Gradient, mean)
	}
}

func (o muon) Rescale(t *Tensor) float64 {
	if !isMatrix(t.Shape) {
		return o.AdamW.LR / o.LR
	}
	rows, cols := t.Shape[0], t.Len()/t.Shape[0]
	scale := math.Sqrt(max(1, float64(rows)/float64(cols)))
	if o.Adjust == "match_rms_adamw" {
		scale = 0.2 * math.Sqrt(float64(max(rows, cols)))
	}
	// The scale goes into the direction and not the rate, since the decay must not have it.
	vec.ScaleTo(t.Direction, o.orthogonalize(t, rows, cols), float32(scale))
	return 1
}

// orthogonalize pushes the direction's singular values toward 1 by X = (a + bA + cAA) X, where A = XX'.
// A tall matrix takes the transposed formula, so that A has the shorter side.
func (o muon) orthogonalize(t *Tensor, rows, cols int) []float32 {
	side := min(rows, cols)
	x, next := gemm.RowMajor(t.Direction, rows, cols), gemm.RowMajor(t.Scratch[:rows*cols], rows, cols)
	squares := t.Scratch[rows*cols:]
	gram, poly := gemm.RowMajor(squares[:side*side], side, side), gemm.RowMajor(squares[side*side:2*side*side], side, side)
	vec.Blend(x.Data, float32(1/max(t.DirectionNorm, o.Eps)), 0, x.Data)
	for range o.Iterations {
		if rows <= cols {
			t.products.Mul(gram, x, x.T(), gemm.Options{})
		} else {
			t.products.Mul(gram, x.T(), x, gemm.Options{})
		}
		t.products.Mul(poly, gram, gram, gemm.Options{})
		vec.Blend(poly.Data, float32(o.Coefficients[2]), float32(o.Coefficients[1]), gram.Data)
		for i := range side {
			poly.Data[i*side+i] += float32(o.Coefficients[0])
		}
		if rows <= cols {
			t.products.Mul(next, poly, x, gemm.Options{})
		} else {
			t.products.Mul(next, x, poly, gemm.Options{})
		}
		x, next = next, x
	}
	return x.Data
}

func (o muon) Update(c *Chunk) {
	if !isMatrix(c.Shape()) {
		adamW{moments: o.AdamW, WeightDecay: o.WeightDecay}.Update(c)
		return
	}
	c.DecayWeights(o.WeightDecay)
	vec.AddScaled(c.Weights, float32(-c.Rate), c.Gradient)
}
