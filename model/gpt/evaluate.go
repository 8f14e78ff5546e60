package gpt

import (
	"sync/atomic"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/model"
)

// evaluate calls visit after the forward pass of each slice of rows, perhaps on several threads at once.
// The slices depend on the rows alone, so the loss does too.
func (m *transformer) evaluate(weights []float32, set *data.Set, rows []int, visit func(r *replica, slice int)) (total model.Loss) {
	losses := make([]model.Loss, (len(rows)+m.sliceRows-1)/m.sliceRows)
	parallel.For(len(m.replicas), len(losses), func(slice, replica int) {
		r := m.replicas[replica]
		r.forward(weights, set, losses[slice:], rows[slice*m.sliceRows:min((slice+1)*m.sliceRows, len(rows))])
		visit(r, slice)
	})
	for _, loss := range losses {
		total.Sum, total.Weight = total.Sum+loss.Sum, total.Weight+loss.Weight
	}
	return total
}

func (m *transformer) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (model.Loss, error) {
	return m.evaluate(weights, set, rows, func(r *replica, slice int) {
		for i := range r.rows {
			copy(outputs[(slice*m.sliceRows+i)*vocabulary:], r.logitsOf((i+1)*m.context-1))
		}
	}), nil
}

func (*transformer) Metrics() []string { return []string{"accuracy"} }

func (m *transformer) Measure(weights []float32, set *data.Set, rows []int, metrics []model.Loss) (model.Loss, error) {
	var hits atomic.Int64
	loss := m.evaluate(weights, set, rows, func(r *replica, _ int) { hits.Add(r.hits()) })
	metrics[0] = model.Loss{Sum: float64(hits.Load()), Weight: loss.Weight}
	return loss, nil
}

// Next takes an empty text for the start of a line, since no token stands for the start of a text.
func (m *transformer) Next(weights []float32, text []byte, logits []float32) error {
	if len(text) == 0 {
		text = []byte{'\n'}
	}
	copy(logits, m.replicas[0].next(weights, text[max(0, len(text)-m.context):]))
	return nil
}
