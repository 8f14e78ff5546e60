package rbm

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/lockstep/lockstep/tensor/vec"
)

// The machine here is small enough to enumerate. A state of its units is the bits of an int.
const smallVisible, smallHidden = 6, 4

var patterns = []int{0b000111, 0b111000, 0b110011, 0b001100}

func bit(state, i int) float64 { return float64(state >> i & 1) }

func patternRig(o options, repeats int) *rig {
	var inputs []float32
	for _, pattern := range patterns {
		for i := range smallVisible {
			inputs = append(inputs, float32(bit(pattern, i)))
		}
	}
	o.Hidden = smallHidden
	return newRig(o, envFor(slices.Repeat(inputs, repeats), smallVisible))
}

func widen(values []float32) (wide []float64) {
	for _, x := range values {
		wide = append(wide, float64(x))
	}
	return wide
}

// statistics is what each parameter multiplies in the negated energy.
func statistics(v, h int) (terms []float64) {
	for i := range smallHidden * smallVisible {
		terms = append(terms, bit(h, i/smallVisible)*bit(v, i%smallVisible))
	}
	for i := range smallHidden {
		terms = append(terms, bit(h, i))
	}
	for i := range smallVisible {
		terms = append(terms, bit(v, i))
	}
	return terms
}

// joint is e**-energy of every state, with its sums over each side.
type joint struct {
	of        [1 << smallVisible][1 << smallHidden]float64
	ofVisible [1 << smallVisible]float64
	ofHidden  [1 << smallHidden]float64
}

func enumerate(weights []float64) (j joint) {
	for v := range j.ofVisible {
		for h := range j.ofHidden {
			j.of[v][h] = math.Exp(floats.Dot(weights, statistics(v, h)))
			j.ofVisible[v] += j.of[v][h]
			j.ofHidden[h] += j.of[v][h]
		}
	}
	return j
}

func logLikelihood(weights []float64) (mean float64) {
	j := enumerate(weights)
	for _, v := range patterns {
		mean += math.Log(j.ofVisible[v]/floats.Sum(j.ofVisible[:])) / float64(len(patterns))
	}
	return mean
}

// expectedContrast is CD-k's gradient with no sampling noise: it carries the data's distribution through k rounds.
func expectedContrast(weights []float64, k int) []float64 {
	j, gradient := enumerate(weights), make([]float64, len(weights))
	var visible [1 << smallVisible]float64
	for _, v := range patterns {
		visible[v] = 1 / float64(len(patterns))
	}
	for round := range k + 1 {
		sign := map[int]float64{0: -1, k: 1}[round]
		var hidden [1 << smallHidden]float64
		for v := range visible {
			for h := range hidden {
				chance := visible[v] * j.of[v][h] / j.ofVisible[v]
				hidden[h] += chance
				floats.AddScaled(gradient, sign*chance, statistics(v, h))
			}
		}
		for v := range visible {
			visible[v] = 0
			for h := range hidden {
				visible[v] += hidden[h] * j.of[v][h] / j.ofHidden[h]
			}
		}
	}
	return gradient
}

func TestTrainingRaisesTheExactLikelihood(t *testing.T) {
	for _, o := range []options{{K: 1}, {K: 10}, {K: 1, Persistent: true}} {
		r := patternRig(o, 32)
		before := logLikelihood(widen(r.weights))
		for step := range int64(2000) {
			gradient, _ := r.step(step, 4, 1000)
			rate := 0.2 * (1 - float32(step)/2000) // falling, so that persistent chains can catch up
			vec.AddScaled(r.weights, -rate/float32(r.set.Rows()), gradient)
		}
		after, best := logLikelihood(widen(r.weights)), -math.Log(float64(len(patterns)))
		t.Logf("k %d, persistent %v: from %.3f to %.3f, where the best possible is %.3f", o.K, o.Persistent, before, after, best)
		if !(after-before > 0.8*(best-before)) {
			t.Errorf("%+v gained too little", o)
		}
	}
}

// meanContrast averages some steps' gradients, at weights strong enough for the chains to mix slowly.
func meanContrast(o options, from, to int64) (mean, weights []float64) {
	r := patternRig(o, 1024)
	r.weights = uniform(len(r.weights), -3, 3)
	mean = make([]float64, len(r.weights))
	for step := range to {
		if gradient, _ := r.step(step, 4, 1<<16); step >= from {
			floats.AddScaled(mean, 1/float64(int(to-from)*r.set.Rows()), widen(gradient))
		}
	}
	return mean, widen(r.weights)
}

func TestContrastApproachesTheExactGradient(t *testing.T) {
	_, weights := meanContrast(options{K: 1}, 0, 0)
	exact := fd.Gradient(nil, logLikelihood, weights, &fd.Settings{Formula: fd.Central})
	floats.Scale(-1, exact)
	const noise = 0.015 // of 32,768 chains, beside the exact gradient's length
	miss := func(got, want []float64) float64 { return floats.Distance(got, want, 2) / floats.Norm(exact, 2) }

	last := math.Inf(1)
	for _, k := range []int{1, 2, 4, 16} {
		mean, _ := meanContrast(options{K: k}, 0, 8)
		t.Logf("CD-%d misses the exact gradient by %.4f of its length", k, miss(mean, exact))
		if off := miss(mean, expectedContrast(weights, k)); !(off < noise) {
			t.Errorf("CD-%d is %.4f from its own expectation", k, off)
		}
		if !(miss(mean, exact) < last) {
			t.Errorf("CD-%d comes no closer", k)
		}
		last = miss(mean, exact)
	}
	mean, _ := meanContrast(options{K: 1, Persistent: true}, 16, 32)
	t.Logf("persistent CD-1 misses it by %.4f", miss(mean, exact))
	if !(last < noise && miss(mean, exact) < noise) {
		t.Error("long chains still miss the exact gradient")
	}
}

func TestFeaturesAndReconstructionFollowTheEnergy(t *testing.T) {
	r := patternRig(options{K: 1}, 1)
	r.weights = uniform(len(r.weights), -3, 3)
	j, p, features := enumerate(widen(r.weights)), r.split(r.weights), make([]float32, smallHidden)
	loss := must(r.Evaluate(r.weights, r.set, []int{2}, features))

	v, want, wantLoss := patterns[2], make([]float64, smallHidden), 0.0
	for h, weight := range j.of[v] {
		floats.AddScaled(want, weight/j.ofVisible[v], statistics(v, h)[smallHidden*smallVisible:][:smallHidden])
	}
	for i, bias := range widen(p.visibleBias) {
		for unit, chance := range want {
			bias += chance * float64(row(p.weight, unit)[i])
		}
		wantLoss += math.Pow(1/(1+math.Exp(-bias))-bit(v, i), 2) / smallVisible
	}
	if !floats.EqualApprox(append(widen(features), loss.Sum, loss.Weight), append(want, wantLoss, 1), 1e-6) {
		t.Errorf("got %v and %v, want %v and %v", features, loss, want, wantLoss)
	}
}
