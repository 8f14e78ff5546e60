package train

import (
	"context"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// descent is the method that follows a model's gradient with an optimizer.
type descent struct {
	parts    *job.Parts
	weights  []float32
	tracking tracking // unused if the model has no buffers to track
	unused   unused
	updating bool // the optimizer, not the model, is running

	// The step under way.
	state  *tensor.State
	batch  model.Batch
	ring   tensor.Summer
	passes int

	sums       []float32 // the gradient, then the statistics
	rounded    int       // how many of sums are bfloat16: the gradient, or none
	losses     []model.Loss
	lossTerms  [][]float64 // sum and weight, for each shard
	lossSum    [2]float64
	squares    float64 // of the sum under way
	addSquares func(block []float32)
}

func newDescent(parts *job.Parts, learned *learned) *descent {
	d := &descent{parts: parts, weights: learned.weights}
	n := len(d.weights)
	if parts.Spec.RoundsGradient() {
		d.rounded = n
	}
	hosted, isHosted := parts.Model.(model.Hosted)
	// A penalty gives every weight a gradient, and a line search needs its whole direction.
	if isHosted && !parts.Optimizer.Searches() && parts.Spec.Penalty == (optim.Penalty{}) {
		d.unused.model = hosted
		for _, slot := range parts.Optimizer.Slots() {
			if slot.Type == tensor.Float32 && slot.Len() == n {
				d.unused.slots = append(d.unused.slots, slot.Name)
			}
		}
	}
	if tracker, ok := parts.Model.(model.Tracker); ok && (isHosted || len(learned.declared) > 0) {
		d.tracking = tracking{model: tracker, hosted: hosted, learned: learned}
		n += tracker.StatisticsLen()
	}
	d.sums = raw.Make[float32](n)
	d.addSquares = func(block []float32) { d.squares += vec.SumSquares(block) }
	return d
}

func (d *descent) start(state *tensor.State) {
	for _, slot := range d.parts.Optimizer.Slots() {
		state.Put(tensor.New(slot))
	}
}

func (d *descent) advance(ctx context.Context, state *tensor.State, batch model.Batch, ring tensor.Summer) (stepResult, error) {
	if held := len(batch.Shards); len(d.losses) != held {
		d.losses = make([]model.Loss, held)
		d.lossTerms = slices.Collect(slices.Chunk(make([]float64, 2*held), 2))
	}
	d.state, d.batch, d.ring, d.passes, d.updating = state, batch, ring, 0, true
	tracks := d.tracking.model != nil
	d.tracking.due = tracks
	result, err := d.parts.Optimizer.Step(ctx, state, d.weights, d)
	d.unused.restore()
	if tracks && err == nil && !result.Skipped {
		d.tracking.commit()
	}
	d.updating = false
	return stepResult{loss: result.Loss, passes: d.passes, skipped: result.Skipped}, err
}

// Gradient implements optim.Objective.
func (d *descent) Gradient(ctx context.Context, at []float32) (optim.Evaluation, error) {
	d.updating = false
	gradients, err := d.parts.Model.Gradient(at, d.batch, d.losses)
	if err != nil {
		return optim.Evaluation{}, err
	}
	n := len(d.weights)
	if !d.tracking.due {
		return d.sumGradient(ctx, at, gradients, n)
	}
	d.tracking.due = false
	evaluation, err := d.sumGradient(ctx, at, d.tracking.join(gradients), len(d.sums))
	if err != nil {
		return optim.Evaluation{}, err
	}
	if !d.tracking.track(d.sums[n:]) {
		evaluation.Loss = math.Inf(1) // the optimizer then skips the step or fails it
	}
	d.unused.hold(d.state, d.weights)
	return evaluation, nil
}

// HessianVector implements optim.Curvature. It is called only if the model has curvature.
func (d *descent) HessianVector(ctx context.Context, at, v []float32) (optim.Evaluation, error) {
	d.updating = false
	products, err := d.parts.Model.(model.Curved).HessianVector(at, v, d.batch, d.losses)
	if err != nil {
		return optim.Evaluation{}, err
	}
	return d.sum(ctx, products, len(d.weights))
}

// sumGradient is sum, followed by the model's penalty if it has one.
func (d *descent) sumGradient(ctx context.Context, at []float32, vectors tensor.Folder, n int) (optim.Evaluation, error) {
	e, err := d.sum(ctx, vectors, n)
	if penalized, ok := d.parts.Model.(model.Penalized); ok && err == nil {
		d.updating = false
		e.Squares = 0
		e.Loss += penalized.Penalize(at, e.Gradient, d.batch, e.Weight)
		d.updating = true
	}
	return e, err
}

// sum adds the shards' vectors, of length n, and their losses over the ring.
func (d *descent) sum(ctx context.Context, vectors tensor.Folder, n int) (optim.Evaluation, error) {
	d.passes, d.squares = d.passes+1, 0
	for i, loss := range d.losses {
		d.lossTerms[i][0], d.lossTerms[i][1] = loss.Sum, loss.Weight
	}
	err := d.ring.Sum(ctx, d.batch.Step,
		tensor.Vector{Float32: d.sums[:n], Float64: d.lossSum[:], Rounded: d.rounded, Finished: d.addSquares},
		tensor.Terms{Float32: vectors, Float64: d.lossTerms})
	if err != nil {
		return optim.Evaluation{}, err
	}
	d.updating = true
	return optim.Evaluation{Loss: d.lossSum[0], Gradient: d.sums[:len(d.weights)], Weight: d.lossSum[1], Squares: d.squares}, nil
}

func (d *descent) torn() (torn bool) {
	torn, d.updating = d.updating, false
	return torn
}

func (d *descent) converged(state *tensor.State) (string, bool) {
	return d.parts.Optimizer.Converged(state)
}

func (*descent) cure() string { return "lower optimizer.lr, add clip" }
