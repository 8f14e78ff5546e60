package predict

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/metrics"
	"github.com/lockstep/lockstep/model"
)

// maxConfusionClasses bounds a confusion matrix, which grows with their square.
const maxConfusionClasses = 1000

// Evaluation says how well a model does on some labeled rows.
type Evaluation struct {
	Rows int `json:"rows"`
	// UnlabeledRows were left out.
	UnlabeledRows int `json:"unlabeled_rows"`
	// Metrics are those that training reports for the model.
	Metrics map[string]float64 `json:"eval"`
	// Confusion[a][p] counts the rows of class Classes[a] that were predicted as Classes[p].
	// Both are nil unless the model is a classifier of up to 1,000 classes.
	Classes   []string `json:"classes,omitempty"`
	Confusion [][]int  `json:"confusion,omitempty"`
	Gaps      []Gap    `json:"gaps,omitempty"`
}

// score is a batch's part of an evaluation.
type score struct {
	sums      metrics.Sums
	guesses   []metrics.Guess
	rows      int
	unlabeled int
}

// Evaluate scores the model on the rows of the input that have a label, whatever input.Labeled says.
// Its memory does not grow with the input, except by one float32 a row for the exact AUC of two classes.
func (m *Model) Evaluate(ctx context.Context, input data.Input) (*Evaluation, error) {
	instance, err := m.trained.NewModel(1)
	if err != nil {
		return nil, err
	}
	meter, e := m.meter(instance), &Evaluation{}
	if classes := m.Schema().Classes; meter.Classifies() && len(classes) <= maxConfusionClasses {
		e.Classes = classes
		for range classes {
			e.Confusion = append(e.Confusion, make([]int, len(classes)))
		}
	}
	sums, scores := meter.NewSums(), [2][]float32{}
	input.Labeled = true
	e.Gaps, err = process(ctx, m, input, m.scorer, func(s score) error {
		e.Rows, e.UnlabeledRows = e.Rows+s.rows, e.UnlabeledRows+s.unlabeled
		for i, sum := range s.sums {
			sums[i] += sum
		}
		for _, guess := range s.guesses {
			if e.Confusion != nil {
				e.Confusion[guess.Actual][guess.Predicted]++
			}
			if meter.Ranks() {
				scores[guess.Actual] = append(scores[guess.Actual], guess.Score)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if e.Rows == 0 {
		return nil, fmt.Errorf("%s has no row with a label: fill some in, or use `coord predict`", input.Path)
	}
	e.Metrics = meter.Metrics(sums, scores)
	if _, finite := e.Metrics["loss"]; !finite {
		return nil, overflowError(input.Path, "some row, which `coord predict` names,")
	}
	return e, nil
}

func (m *Model) meter(instance model.Model) *metrics.Meter {
	return metrics.NewMeter(instance, m.trained.Weights, m.Schema())
}

func (m *Model) scorer(instance model.Model) worker[score] {
	meter := m.meter(instance)
	return func(b batch) (s score, err error) {
		s = score{sums: meter.NewSums(), rows: len(b.Labeled), unlabeled: b.Set.Rows() - len(b.Labeled)}
		if s.rows > 0 {
			s.guesses, err = meter.Add(s.sums, nil, b.Set, b.Labeled)
		}
		return s, err
	}
}
