package predict

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/metrics"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Prediction is what the model says of one row.
type Prediction struct {
	// Kept has the row's cell in each column of Input.Keep.
	Kept []string
	// Class is the likeliest class, or for a text the likeliest next byte.
	Class string
	// Probabilities has one value for each of Schema.Classes, or for a text one for each byte.
	Probabilities []float32
	// Values are a regression's predictions, in the label's own units, or an unsupervised model's features.
	Values []float64

	class int32
}

// Predict yields a prediction for each row of the input, in order, and stops after the first error.
// The input is read as the loop goes on, so it may be larger than memory.
func (m *Model) Predict(ctx context.Context, input data.Input) iter.Seq2[Prediction, error] {
	return func(yield func(Prediction, error) bool) {
		stopped := errors.New("the loop has ended")
		err := process(ctx, m, input, func(instance model.Model) worker[[]Prediction] {
			return m.predictor(instance, input.Path)
		}, func(predictions []Prediction) error {
			for _, p := range predictions {
				if !yield(p, nil) {
					return stopped
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(Prediction{}, err)
		}
	}
}

// predictor returns a worker that predicts. Path names the input in errors.
func (m *Model) predictor(instance model.Model, path string) worker[[]Prediction] {
	width, rows := instance.Outputs(), make([]int, m.batchRows())
	for i := range rows {
		rows[i] = i
	}
	var outputs []float32
	return func(b batch) ([]Prediction, error) {
		predictions := make([]Prediction, b.Set.Rows())
		outputs = raw.Reuse(outputs, len(predictions)*width)
		if _, err := instance.Evaluate(m.trained.Weights, b.Set, rows[:len(predictions)], outputs); err != nil {
			return nil, err
		}
		finite := vec.AllFinite(outputs)
		for i := range predictions {
			if !finite && !vec.AllFinite(outputs[i*width:][:width]) {
				return nil, overflowError(path, fmt.Sprintf("data row %d", b.first+i+1))
			}
			predictions[i].Kept = b.Kept[i]
		}
		if task := m.Schema().Task; task == data.Classification || task == data.NextToken {
			m.fillClasses(predictions, outputs, width)
		} else {
			m.fillValues(predictions, outputs, width)
		}
		return predictions, nil
	}
}

func overflowError(path, rows string) error {
	return fmt.Errorf("%s: the model's output for %s is not finite: look there for values far beyond those of the training rows", path, rows)
}

func (m *Model) fillClasses(predictions []Prediction, logits []float32, width int) {
	classes := max(width, 2) // a single logit is the second class's, and the first has 0
	probabilities := make([]float32, len(predictions)*classes)
	for i := range predictions {
		p := &predictions[i]
		p.Probabilities = probabilities[i*classes:][:classes:classes]
		copy(p.Probabilities[classes-width:], logits[i*width:][:width])
		p.class = metrics.Classify(p.Probabilities).Predicted
		if m.Schema().Task == data.NextToken {
			p.Class = string([]byte{byte(p.class)})
		} else {
			p.Class = m.Schema().Classes[p.class]
		}
	}
	vec.Softmax(probabilities, probabilities, classes, nil)
}

func (m *Model) fillValues(predictions []Prediction, outputs []float32, width int) {
	values := make([]float64, len(outputs))
	for i, output := range outputs {
		if values[i] = float64(output); m.Schema().Task == data.Regression {
			values[i] = m.Schema().Unscale(output)
		}
	}
	for i := range predictions {
		predictions[i].Values = values[i*width:][:width:width]
	}
}
