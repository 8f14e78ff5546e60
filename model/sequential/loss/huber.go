package loss

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// huber is nn.HuberLoss. Like squaredError, it is a mean over all elements.
type huber struct {
	rowsAlike
	width  int
	delta  float32
	misses []float32
}

func newHuber(o Options, schema *data.Schema) (Loss, error) {
	h := &huber{width: schema.Targets, delta: 1}
	if o.Delta != nil {
		h.delta = *o.Delta
	}
	return h, nil
}

func (h *huber) Outputs() (int, string) { return h.width, "target" }

// Compare uses one formula on both sides of delta: slope * (miss - slope/2), where the slope is the clamped miss.
func (h *huber) Compare(set *data.Set, rows []int, outputs []float32, losses []float64, grad []float32) {
	h.misses = raw.Reuse(h.misses, len(outputs))
	set.Targets(h.misses, rows)
	vec.SubTo(h.misses, outputs, h.misses)
	copy(grad, h.misses)
	vec.Clamp(grad, -h.delta, h.delta)
	for r := range rows {
		slope, miss := grad[r*h.width:][:h.width], h.misses[r*h.width:][:h.width]
		losses[r] = (vec.Dot(slope, miss) - float64(vec.SumSquares(slope)/2)) / float64(h.width)
	}
	vec.Scale(grad, 1/float32(h.width))
}

// Curve keeps v where delta - |miss| is positive: beyond that, the loss is straight.
func (h *huber) Curve(dst, _, v []float32) {
	vec.Abs(dst, h.misses)
	vec.Scale(dst, -1)
	vec.AddScalar(dst, h.delta)
	vec.ReLUGrad(dst, v, dst)
	vec.Scale(dst, 1/float32(h.width))
}
