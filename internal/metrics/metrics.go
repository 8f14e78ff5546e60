// Package metrics scores a model on labeled rows, both in training and on new input.
package metrics

import (
	"maps"
	"math"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
)

// Sums are totals over some rows: a sum and a weight for the loss, then for each
// other metric. Those of different rows add element by element.
type Sums []float64

// Meter scores one model. It is not safe for concurrent use.
type Meter struct {
	model   model.Model
	weights []float32
	schema  *data.Schema
	names   []string // of the metrics after the loss

	// The rows of the last call.
	parts   []model.Loss
	outputs []float32
	classes []int32
	targets []float32
}

// NewMeter returns a meter of the model with these weights.
func NewMeter(m model.Model, weights []float32, schema *data.Schema) *Meter {
	meter := &Meter{model: m, weights: weights, schema: schema}
	switch measured, ok := m.(model.Measured); {
	case ok:
		meter.names = measured.Metrics()
	case schema.Task == data.Classification:
		meter.names = []string{"accuracy"}
	case schema.Task == data.Regression:
		meter.names = []string{"rmse"}
	}
	meter.parts = make([]model.Loss, 1+len(meter.names))
	return meter
}

// NewSums returns the sums of no rows.
func (m *Meter) NewSums() Sums { return make(Sums, 2*len(m.parts)) }

// Classifies reports whether Add returns a Guess for each row.
func (m *Meter) Classifies() bool {
	_, measured := m.model.(model.Measured)
	return !measured && m.schema.Task == data.Classification
}

// Ranks reports whether the metrics include the AUC, which needs every row's Score.
func (m *Meter) Ranks() bool { return m.Classifies() && len(m.schema.Classes) == 2 }

// Guess is how a classifier did on one row.
type Guess struct {
	Actual, Predicted int32
	// Score is how much the model favors the second class over the first.
	Score float32
}

// Add adds the rows into sums. If the meter Classifies, it appends their guesses to dst.
func (m *Meter) Add(sums Sums, dst []Guess, set *data.Set, rows []int) (_ []Guess, err error) {
	clear(m.parts)
	if measured, ok := m.model.(model.Measured); ok {
		m.parts[0], err = measured.Measure(m.weights, set, rows, m.parts[1:])
	} else {
		m.outputs = raw.Reuse(m.outputs, len(rows)*m.model.Outputs())
		m.parts[0], err = m.model.Evaluate(m.weights, set, rows, m.outputs)
		switch m.schema.Task {
		case data.Classification:
			dst = m.compareClasses(sums[2:], dst, set, rows)
		case data.Regression:
			m.compareTargets(sums[2:], set, rows)
		}
	}
	for i, part := range m.parts {
		sums[2*i] += part.Sum
		sums[2*i+1] += part.Weight
	}
	return dst, err
}

func (m *Meter) compareTargets(squaredError Sums, set *data.Set, rows []int) {
	m.targets = raw.Reuse(m.targets, len(rows)*m.schema.Targets)
	set.Targets(m.targets, rows)
	for i, output := range m.outputs {
		miss := float64(output) - float64(m.targets[i])
		squaredError[0] += float64(miss * miss)
	}
	squaredError[1] += float64(len(m.outputs))
}

func (m *Meter) compareClasses(correct Sums, dst []Guess, set *data.Set, rows []int) []Guess {
	m.classes = raw.Reuse(m.classes, len(rows))
	set.Classes(m.classes, rows)
	width := m.model.Outputs()
	for i, actual := range m.classes {
		guess := Classify(m.outputs[i*width : (i+1)*width])
		guess.Actual = actual
		if guess.Predicted == actual {
			correct[0]++
		}
		dst = append(dst, guess)
	}
	correct[1] += float64(len(rows))
	return dst
}

// Classify returns the guess that a row's logits stand for, without the actual class.
// A single logit is that of the second of two classes. A tie goes to the earlier class.
func Classify(logits []float32) (guess Guess) {
	if len(logits) == 1 {
		return Classify([]float32{0, logits[0]})
	}
	for class, logit := range logits {
		if logit > logits[guess.Predicted] {
			guess.Predicted = int32(class)
		}
	}
	guess.Score = logits[1] - logits[0]
	return guess
}

// Metrics returns those that are finite. If the meter Ranks, scores holds those of each actual class, and gets sorted.
func (m *Meter) Metrics(sums Sums, scores [2][]float32) map[string]float64 {
	metrics := map[string]float64{"loss": sums[0] / sums[1]}
	for i, name := range m.names {
		metrics[name] = sums[2*i+2] / sums[2*i+3]
	}
	if _, measured := m.model.(model.Measured); !measured && m.schema.Task == data.Regression {
		metrics["rmse"] = math.Sqrt(metrics["rmse"]) * m.schema.LabelScale
	}
	if m.Ranks() {
		metrics["auc"] = auc(scores[0], scores[1])
	}
	maps.DeleteFunc(metrics, func(_ string, value float64) bool { return math.IsNaN(value) || math.IsInf(value, 0) })
	return metrics
}

// auc returns the chance that a row of the second class scores above one of the
// first, a tie counting half. It is NaN if the rows have only one class.
// It counts pairs in integers, so it is exact and the same on every processor.
func auc(first, second []float32) float64 {
	slices.Sort(first)
	slices.Sort(second)
	var below, notAbove, halves int
	for _, score := range second {
		for below < len(first) && first[below] < score {
			below++
		}
		for notAbove < len(first) && first[notAbove] <= score {
			notAbove++
		}
		halves += below + notAbove
	}
	return float64(halves) / (2 * float64(len(first)) * float64(len(second)))
}
