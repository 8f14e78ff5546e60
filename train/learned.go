package train

import (
	"fmt"
	"unsafe"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// learned is the model's part of the state: its parameters and buffers.
type learned struct {
	parts      *job.Parts
	weights    []float32
	parameters []tensor.Tensor // views of weights, as they are in the state
	declared   []model.Buffer
	buffers    []tensor.Tensor // views of the state, under the model's names
}

func newLearned(parts *job.Parts) *learned {
	infos := parts.Model.Parameters()
	l := &learned{parts: parts, weights: parts.NewWeights(), declared: model.Buffers(parts.Model)}
	l.parameters = tensor.Split(l.weights, infos)
	for i := range l.parameters {
		l.parameters[i].Name = modelPrefix + infos[i].Name
	}
	return l
}

// start puts the tensors of step 0 into the state.
func (l *learned) start(state *tensor.State) {
	l.put(state, l.parts.Init(l.weights))
	for _, parameter := range l.parameters {
		state.Put(parameter)
	}
}

// put makes these the state's buffers.
func (l *learned) put(state *tensor.State, buffers []tensor.Tensor) {
	for i, buffer := range buffers {
		buffer.Name = stateName(modelPrefix, l.declared[i])
		state.Put(buffer)
	}
}

func stateName(prefix string, buffer model.Buffer) string {
	if buffer.Private {
		prefix = privatePrefix
	}
	return prefix + buffer.Name
}

// attach makes the model that of the state, which may have been overwritten since it was last used.
func (l *learned) attach(state *tensor.State) error {
	for _, parameter := range l.parameters {
		// CopyFrom keeps a tensor's memory exactly when its type and shape fit.
		if t, _ := state.Get(parameter.Name); unsafe.SliceData(t.Bytes) != unsafe.SliceData(parameter.Bytes) {
			return foreignState(parameter.Name, parameter.Shape)
		}
	}
	return l.useBuffers(state, modelPrefix)
}

// useBest gives the model early stopping's buffers, until the next attach, and returns the weights that go with them.
func (l *learned) useBest(state *tensor.State) ([]float32, error) {
	weights := raw.Make[float32](len(l.weights))[:0]
	for _, info := range l.parts.Model.Parameters() {
		weights = append(weights, values[float32](state, bestPrefix+info.Name)...)
	}
	return weights, l.useBuffers(state, bestPrefix)
}

func (l *learned) useBuffers(state *tensor.State, prefix string) error {
	l.buffers = make([]tensor.Tensor, len(l.declared))
	for i, buffer := range l.declared {
		name := stateName(prefix, buffer)
		t, _ := state.Get(name)
		if !buffer.Fits(t.Info) {
			return foreignState(name, buffer.Shape)
		}
		t.Name = buffer.Name
		l.buffers[i] = t
	}
	if buffered, ok := l.parts.Model.(model.Buffered); ok {
		return buffered.UseBuffers(l.buffers)
	}
	return nil
}

func foreignState(name string, shape []int) error {
	return fmt.Errorf("the state belongs to another model: it has no tensor %q of shape %v", name, shape)
}
