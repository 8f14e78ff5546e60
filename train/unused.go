package train

import (
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// unused keeps an update away from the parameters that had no gradient in a step, and from
// their part of the optimizer's slots, as PyTorch does. A zero gradient would still decay them.
type unused struct {
	model model.Hosted // nil if every parameter is always updated
	slots []string     // those with a value for each weight

	views [][]float32
	saved []float32
}

// hold saves what restore puts back. It follows the model's Track.
func (u *unused) hold(state *tensor.State, weights []float32) {
	if u.model == nil {
		return
	}
	from := 0
	for i, info := range u.model.Parameters() {
		to := from + info.Len()
		if u.model.Unused(i) {
			u.views = append(u.views, weights[from:to])
			for _, slot := range u.slots {
				u.views = append(u.views, values[float32](state, slot)[from:to])
			}
		}
		from = to
	}
	for _, view := range u.views {
		u.saved = append(u.saved, view...)
	}
}

func (u *unused) restore() {
	rest := u.saved
	for _, view := range u.views {
		rest = rest[copy(view, rest):]
	}
	u.views, u.saved = u.views[:0], u.saved[:0]
}
