package conform

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/diff/fd"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// A model of up to so many weights has each tried alone. A larger one has each tensor tried along a random direction.
const eachWeightUpTo = 4096

// slopes compares a model's gradient with finite differences of its mean loss.
type slopes struct {
	Subject
	model           model.Model
	gradient, along []float32
	loss            model.Loss
}

func gradientIsThatOfTheLoss(s Subject) error {
	m := must(s.Build(1))
	if _, ok := m.(model.FirstOrder); ok {
		return nil
	}
	at := s.sum(m, s.Small)
	f := slopes{Subject: s, model: m, gradient: at.values, along: make([]float32, len(s.Weights)), loss: Total(at.losses)}
	if mean := f.loss.Sum / f.loss.Weight; !(f.loss.Weight > 0) || math.IsNaN(mean) || math.IsInf(mean, 0) {
		return fmt.Errorf("the loss has the sum %v and the weight %v, which give no mean", f.loss.Sum, f.loss.Weight)
	}
	random.New(1, "along").Uniform(f.along, -1, 1)
	offset := 0
	for _, info := range m.Parameters() {
		run := info.Len()
		if len(s.Weights) <= eachWeightUpTo {
			run = 1
		}
		for from := 0; from < info.Len(); from += run {
			if err := f.compare(offset, from, from+run); err != nil {
				return fmt.Errorf("%s%w", info.Name, err)
			}
		}
		offset += info.Len()
	}
	return nil
}

// compare tries elements from up to to of the tensor at offset.
func (f *slopes) compare(offset, from, to int) error {
	weights, along := f.Weights[offset+from:offset+to], f.along[offset+from:offset+to]
	if len(along) == 1 {
		along = []float32{1}
	}
	got := vec.Dot(f.gradient[offset+from:offset+to], along) / f.loss.Weight
	slope := func(step float64) float64 { return f.slope(weights, along, step) }
	// The first term covers float32's rounding of the loss.
	near := func(a, b, times float64) bool {
		return math.Abs(a-b) <= times*(1e-4*max(1, math.Abs(f.loss.Sum/f.loss.Weight))+5e-4*math.Abs(b))
	}
	want := slope(0x1p-8)
	if near(got, want, 1) {
		return nil
	}
	// If steps of other lengths agree, the loss is smooth here and the gradient is wrong.
	// If not, the step may have crossed a corner, as ReLU has: try fewer weights, and then shorter steps.
	switch shorter := slope(0x1p-10); {
	case near(got, shorter, 1):
		return nil
	case near(want, shorter, 0.25) && near(want, slope(0x1p-9), 0.25):
	case len(along) > 1:
		if err := f.compare(offset, from, (from+to)/2); err != nil {
			return err
		}
		return f.compare(offset, (from+to)/2, to)
	case slices.ContainsFunc([]float64{shorter, slope(0x1p-12), slope(0x1p-14)}, func(want float64) bool {
		return math.Abs(got-want) <= 1e-3*max(1, math.Abs(want))
	}):
		return nil
	}
	return fmt.Errorf("[%d:%d]: the gradient gives the mean loss the slope %.6g, but finite differences give %.6g", from, to, got, want)
}

func (f *slopes) slope(weights, along []float32, step float64) float64 {
	original, losses := slices.Clone(weights), make([]model.Loss, len(f.Small.Shards))
	return fd.Derivative(func(by float64) float64 {
		vec.AddScaled(weights, float32(by), along)
		defer copy(weights, original)
		must(f.model.Gradient(f.Weights, f.Small, losses))
		return Total(losses).Sum / f.loss.Weight
	}, 0, &fd.Settings{Formula: fd.Central, Step: step})
}
