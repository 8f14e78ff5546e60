package optim

import (
	"math"

	"github.com/lockstep/lockstep/tensor/vec"
)

// penalizer adds the penalties to what a Searcher sees. The l1 term has a kink
// wherever a weight is zero, so each line search stays within one orthant,
// where it is smooth. Weights then reach exactly zero and can stay there.
type penalizer struct {
	Penalty
	l1Parts, l2Parts []part
}

func newPenalizer(penalty Penalty, parts []part) penalizer {
	p := penalizer{Penalty: penalty}
	for _, part := range parts {
		if part.decays && p.L1 > 0 {
			p.l1Parts = append(p.l1Parts, part)
		}
		if part.decays && p.L2 > 0 {
			p.l2Parts = append(p.l2Parts, part)
		}
	}
	return p
}

// kinked yields the index of each weight under the l1 penalty.
func (p *penalizer) kinked(yield func(int) bool) {
	for _, part := range p.l1Parts {
		for i := part.from; i < part.to; i++ {
			if !yield(i) {
				return
			}
		}
	}
}

func (p *penalizer) value(weights []float32) float64 {
	var magnitudes, squares float64
	for i := range p.kinked {
		magnitudes += math.Abs(float64(weights[i]))
	}
	for _, part := range p.l2Parts {
		squares += vec.SumSquares(weights[part.from:part.to])
	}
	return float64(p.L1*magnitudes) + float64(p.L2/2*squares)
}

// gradient fills dst with the penalized gradient at s. At a kink, it is the slope of the side that falls, or zero.
func (p *penalizer) gradient(dst []float32, s *site) {
	copy(dst, s.gradient)
	p.addCurvature(dst, s.weights)
	l1 := float32(p.L1)
	for i := range p.kinked {
		switch w := s.weights[i]; {
		case w > 0 || w == 0 && dst[i] < -l1:
			dst[i] += l1
		case w < 0 || dst[i] > l1:
			dst[i] -= l1
		default:
			dst[i] = 0
		}
	}
}

// addCurvature adds the penalties' Hessian times v to dst.
func (p *penalizer) addCurvature(dst, v []float32) {
	for _, part := range p.l2Parts {
		vec.AddScaled(dst[part.from:part.to], float32(p.L2), v[part.from:part.to])
	}
}

// dropPinned clears dst for the weights that sit at a kink and that motion does not move.
func (p *penalizer) dropPinned(dst, weights, motion []float32) {
	for i := range p.kinked {
		if weights[i] == 0 && motion[i] == 0 {
			dst[i] = 0
		}
	}
}

// confine lets a weight leave its kink only down the gradient.
func (p *penalizer) confine(direction, weights, gradient []float32) {
	for i := range p.kinked {
		if weights[i] == 0 && !opposed(direction[i], gradient[i]) {
			direction[i] = 0
		}
	}
}

// stopAtZero holds at its kink each weight that a trial would carry across it.
func (p *penalizer) stopAtZero(trial, weights []float32) {
	for i := range p.kinked {
		if opposed(trial[i], weights[i]) {
			trial[i] = 0
		}
	}
}

func opposed(a, b float32) bool { return a < 0 && b > 0 || a > 0 && b < 0 }
