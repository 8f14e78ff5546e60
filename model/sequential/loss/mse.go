package loss

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/tensor/vec"
)

// squaredError is nn.MSELoss. A row's loss is the mean over its targets, so a batch's is the mean over all elements.
type squaredError struct {
	rowsAlike
	width int
}

func (s squaredError) Outputs() (int, string) { return s.width, "target" }

func (s squaredError) Compare(set *data.Set, rows []int, outputs []float32, losses []float64, grad []float32) {
	set.Targets(grad, rows)
	vec.SubTo(grad, outputs, grad)
	for r := range rows {
		losses[r] = vec.SumSquares(grad[r*s.width:][:s.width]) / float64(s.width)
	}
	vec.Scale(grad, 2/float32(s.width))
}

func (s squaredError) Curve(dst, _, v []float32) { vec.ScaleTo(dst, v, 2/float32(s.width)) }
