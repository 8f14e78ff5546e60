package train

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// tracking carries a Tracker's statistics through a step: into its first sum, then
// into a copy of the buffers, and from there into the state if the step counts.
type tracking struct {
	model   model.Tracker
	hosted  model.Hosted // the same model, or nil
	learned *learned
	next    []tensor.Tensor // empty for a fixed buffer, which may be most of a model
	due     bool            // the step's first sum is still to come

	joined tensor.Joined
}

// join returns a Folder of the gradients followed by the statistics.
func (t *tracking) join(gradients tensor.Folder) tensor.Folder {
	t.joined = tensor.Joined{Head: gradients, HeadLen: len(t.learned.weights), Tail: t.model.Statistics()}
	return &t.joined
}

// track works out the next buffers, and reports whether they are finite.
func (t *tracking) track(statistics []float32) (finite bool) {
	for i, buffer := range t.learned.buffers {
		if i == len(t.next) {
			t.next = append(t.next, tensor.Tensor{})
			if t.hosted == nil || !t.hosted.Fixed(i) {
				t.next[i] = tensor.New(buffer.Info)
			}
		}
		copy(t.next[i].Bytes, buffer.Bytes)
	}
	t.model.Track(t.next, statistics)
	return !slices.ContainsFunc(t.next, overflowed)
}

func (t *tracking) commit() {
	for i, buffer := range t.learned.buffers {
		copy(buffer.Bytes, t.next[i].Bytes)
	}
}

func overflowed(t tensor.Tensor) bool {
	if t.Type == tensor.Float64 {
		return slices.ContainsFunc(tensor.Values[float64](t), notFinite)
	}
	return t.Type == tensor.Float32 && !vec.AllFinite(tensor.Values[float32](t))
}

func notFinite(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }
