package optim

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/optimize"

	"github.com/lockstep/lockstep/tensor/vec"
)

// lineSearch finds a step that meets the strong Wolfe conditions. It only halves
// sums, doubles, compares and adds a product that is zero, so fusing a multiply
// with an add changes none of its bits. That is not so of gonum's MoreThuente.
type lineSearch = optimize.Bisection

// lossNoise is the share of a loss that rounding to float32 can hide, with room to spare.
const lossNoise = 1e-5

// searchLine looks along d.direction for a lower point, and leaves it in d.best.
func (d *searchDriver) searchLine(ctx context.Context) (stall, error) {
	d.penalty.confine(d.direction, d.here.weights, d.point.Gradient)
	slope := vec.Dot(d.point.Gradient, d.direction)
	if descends := slope < 0 && finite(slope); !descends {
		return searchFailed, nil // gonum would panic
	}
	d.line = lineSearch{CurvatureFactor: d.Wolfe}
	d.line.Init(d.here.value, slope, d.LR)
	d.best.value = d.here.value

	for tries, length := 0, d.LR; tries < d.MaxEval; tries++ {
		copy(d.trial.weights, d.here.weights)
		vec.AddScaled(d.trial.weights, float32(length), d.direction)
		d.penalty.stopAtZero(d.trial.weights, d.here.weights)
		if tries > 0 && slices.Equal(d.trial.weights, d.here.weights) {
			break
		}
		if err := d.evaluate(ctx, &d.trial); err != nil {
			return searchFailed, err
		}
		next, nextLength, err := d.line.Iterate(d.trial.value, 0)
		if next == optimize.GradEvaluation {
			next, nextLength, err = d.line.Iterate(d.trial.value, d.trialSlope())
		}
		accepted := next == optimize.MajorIteration
		if accepted || d.trial.value < d.best.value {
			d.best, d.trial = d.trial, d.best
		}
		if accepted {
			return progressed, nil
		}
		if err != nil {
			break
		}
		length = nextLength
	}
	switch {
	case d.best.value < d.here.value: // at a kink no step meets the conditions, but a lower point is still progress
		return progressed, nil
	case -slope*d.LR <= lossNoise*math.Abs(d.here.value):
		return atPrecision, nil
	}
	return searchFailed, nil
}

// trialSlope returns the slope of the searched path at d.trial.
func (d *searchDriver) trialSlope() float64 {
	d.penalty.gradient(d.spare, &d.trial)
	d.penalty.dropPinned(d.spare, d.trial.weights, d.trial.weights)
	return vec.Dot(d.spare, d.direction)
}
