package optim

import (
	"context"

	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("lbfgs", lbfgs{Search: DefaultSearch(), History: 10}) }

type lbfgs struct {
	Search
	History int `json:"history_size" range:"[1,1000]" help:"how many past steps are remembered"`
}

const maxHistory = 1000

func (lbfgs) Summary() string { return "quasi-Newton from the last few steps, for models of any size" }

// Needs declares rings of the steps s, of the gradient's changes y, and of their products s·y.
func (o lbfgs) Needs(weights int) (Needs, error) {
	return Needs{Slots: []tensor.Info{
		{Name: "steps", Type: tensor.Float32, Shape: []int{o.History, weights}},
		{Name: "changes", Type: tensor.Float32, Shape: []int{o.History, weights}},
		{Name: "products", Type: tensor.Float64, Shape: []int{o.History}},
	}}, nil
}

// pair returns what was learned from step number k.
func (o lbfgs) pair(p *Point, k int64) (s, y []float32, product *float64) {
	i := int(k % int64(o.History))
	return row(p.Slot("steps"), i), row(p.Slot("changes"), i), &tensor.Values[float64](p.Slot("products"))[i]
}

func row(matrix tensor.Tensor, i int) []float32 {
	n := matrix.Shape[1]
	return tensor.Values[float32](matrix)[i*n : (i+1)*n]
}

func (o lbfgs) Learn(p *Point, s, y []float32) {
	step, change, product := o.pair(p, p.Learned)
	copy(step, s)
	copy(change, y)
	*product = vec.Dot(s, y)
}

// Direction is the two-loop recursion.
func (o lbfgs) Direction(_ context.Context, dst []float32, p *Point) error {
	var alpha [maxHistory]float64
	oldest, newest := max(0, p.Learned-int64(o.History)), p.Learned-1
	vec.ScaleTo(dst, p.Gradient, -1)
	for k := newest; k >= oldest; k-- {
		s, y, product := o.pair(p, k)
		alpha[k-oldest] = vec.Dot(s, dst) / *product
		vec.AddScaled(dst, float32(-alpha[k-oldest]), y)
	}
	_, y, product := o.pair(p, newest)
	vec.Scale(dst, float32(*product/vec.SumSquares(y)))
	for k := oldest; k <= newest; k++ {
		s, y, product := o.pair(p, k)
		vec.AddScaled(dst, float32(alpha[k-oldest] - vec.Dot(y, dst) / *product), s)
	}
	return nil
}
