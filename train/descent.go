package train

import (
	"context"
	"fmt"
	"slices"
	"unsafe"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

// descent is the method that follows a model's gradient with an optimizer.
type descent struct {
	parts      *job.Parts
	weights    []float32
	parameters []tensor.Tensor // views of weights, as they are in the state
	updating   bool            // the optimizer, not the model, is running

	// The step under way.
	batch model.Batch
	ring  tensor.Summer

	gradient  []float32
	losses    []model.Loss
	lossTerms [][]float64 // sum and weight, for each shard
	lossSum   [2]float64
}

func newDescent(parts *job.Parts) *descent {
	infos := parts.Model.Parameters()
	n := tensor.TotalLen(infos)
	d := &descent{parts: parts, weights: raw.Make[float32](n), gradient: raw.Make[float32](n)}
	d.parameters = tensor.Split(d.weights, infos)
	for i := range d.parameters {
		d.parameters[i].Name = modelPrefix + infos[i].Name
	}
	return d
}

func (d *descent) start(state *tensor.State) {
	d.parts.InitWeights(d.weights)
	for _, parameter := range d.parameters {
		state.Put(parameter)
	}
	for _, slot := range d.parts.Optimizer.Slots() {
		state.Put(tensor.New(slot))
	}
}

func (d *descent) attach(state *tensor.State) error {
	d.updating = false
	for _, parameter := range d.parameters {
		// CopyFrom keeps a tensor's memory exactly when its type and shape fit.
		if t, _ := state.Get(parameter.Name); unsafe.SliceData(t.Bytes) != unsafe.SliceData(parameter.Bytes) {
			return fmt.Errorf("the state belongs to another model: it has no tensor %q of shape %v", parameter.Name, parameter.Shape)
		}
	}
	return nil
}

func (d *descent) advance(ctx context.Context, state *tensor.State, batch model.Batch, ring tensor.Summer) (stepResult, error) {
	if held := len(batch.Shards); len(d.losses) != held {
		d.losses = make([]model.Loss, held)
		d.lossTerms = slices.Collect(slices.Chunk(make([]float64, 2*held), 2))
	}
	d.batch, d.ring, d.updating = batch, ring, true
	result, err := d.parts.Optimizer.Step(ctx, state, d.weights, d)
	d.updating = false
	return stepResult{loss: result.Loss, skipped: result.Skipped}, err
}

// Gradient implements optim.Objective.
func (d *descent) Gradient(ctx context.Context, at []float32) (optim.Evaluation, error) {
	d.updating = false
	gradients, err := d.parts.Model.Gradient(at, d.batch, d.losses)
	if err != nil {
		return optim.Evaluation{}, err
	}
	return d.sum(ctx, gradients)
}

// HessianVector implements optim.Curvature. It is called only if the model has curvature.
func (d *descent) HessianVector(ctx context.Context, at, v []float32) (optim.Evaluation, error) {
	d.updating = false
	products, err := d.parts.Model.(model.Curved).HessianVector(at, v, d.batch, d.losses)
	if err != nil {
		return optim.Evaluation{}, err
	}
	return d.sum(ctx, products)
}

// sum adds the shards' vectors and losses over the ring.
func (d *descent) sum(ctx context.Context, vectors tensor.Folder) (optim.Evaluation, error) {
	for i, loss := range d.losses {
		d.lossTerms[i][0], d.lossTerms[i][1] = loss.Sum, loss.Weight
	}
	err := d.ring.Sum(ctx, d.batch.Step,
		tensor.Vector{Float32: d.gradient, Float64: d.lossSum[:]},
		tensor.Terms{Float32: vectors, Float64: d.lossTerms})
	if err != nil {
		return optim.Evaluation{}, err
	}
	d.updating = true
	return optim.Evaluation{Loss: d.lossSum[0], Gradient: d.gradient, Weight: d.lossSum[1]}, nil
}

func (d *descent) torn() bool { return d.updating }

func (d *descent) converged(state *tensor.State) (string, bool) {
	return d.parts.Optimizer.Converged(state)
}

func (d *descent) predictor(state *tensor.State, prefix string) predictor {
	weights := d.weights
	if prefix != modelPrefix {
		weights = d.gradient[:0] // idle between steps
		for _, info := range d.parts.Model.Parameters() {
			weights = append(weights, values[float32](state, prefix+info.Name)...)
		}
	}
	return func(set *data.Set, rows []int, outputs []float32) (model.Loss, error) {
		return d.parts.Model.Evaluate(weights, set, rows, outputs)
	}
}
