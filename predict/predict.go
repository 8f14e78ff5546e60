package predict

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/metrics"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/job"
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
		_, err := process(ctx, m, input, func(instance model.Model) worker[[]Prediction] {
			predictor := m.newPredictor(instance, input.Path)
			return func(b batch) ([]Prediction, error) {
				predictor.results = results{} // the caller may keep the last batch's
				return predictor.predict(b)
			}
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

// predictor turns batches into predictions, which are valid until its next call.
type predictor struct {
	*job.Trained
	instance model.Model
	path     string // of the input, for errors
	rows     []int
	outputs  []float32
	results
}

type results struct {
	predictions   []Prediction
	probabilities []float32
	values        []float64
}

func (m *Model) newPredictor(instance model.Model, path string) *predictor {
	p := &predictor{Trained: m.trained, instance: instance, path: path}
	for row := range m.batchRows() {
		p.rows = append(p.rows, row)
	}
	return p
}

func (p *predictor) predict(b batch) ([]Prediction, error) {
	rows, width := b.Set.Rows(), p.Outputs
	p.outputs = raw.Reuse(p.outputs, rows*width)
	if _, err := p.instance.Evaluate(p.Weights, b.Set, p.rows[:rows], p.outputs); err != nil {
		return nil, fmt.Errorf("%s: %w", p.path, err)
	}
	finite := vec.AllFinite(p.outputs)
	p.predictions = slices.Grow(p.predictions[:0], rows)[:rows]
	for i := range rows {
		if !finite && !vec.AllFinite(p.outputs[i*width:][:width]) {
			return nil, overflowError(p.path, fmt.Sprintf("data row %d", b.first+i+1))
		}
		p.predictions[i].Kept = b.Kept[i]
	}
	if task := p.Schema.Task; task == data.Classification || task == data.NextToken {
		p.fillClasses()
	} else {
		p.fillValues()
	}
	return p.predictions, nil
}

func overflowError(path, rows string) error {
	return fmt.Errorf("%s: the model's output for %s is not finite: look there for values far beyond those of the training rows", path, rows)
}

func (p *predictor) fillClasses() {
	width, classes := p.Outputs, max(p.Outputs, 2)
	p.probabilities = raw.Reuse(p.probabilities, len(p.predictions)*classes)
	for i := range p.predictions {
		row := &p.predictions[i]
		row.Probabilities = p.probabilities[i*classes:][:classes:classes]
		row.Probabilities[0] = 0 // a single logit is the second class's
		copy(row.Probabilities[classes-width:], p.outputs[i*width:][:width])
		row.class = metrics.Classify(row.Probabilities).Predicted
		if p.Schema.Task == data.NextToken {
			row.Class = string([]byte{byte(row.class)})
		} else {
			row.Class = p.Schema.Classes[row.class]
		}
	}
	vec.Softmax(p.probabilities, p.probabilities, classes, nil)
}

func (p *predictor) fillValues() {
	p.values = raw.Reuse(p.values, len(p.outputs))
	for i, output := range p.outputs {
		if p.values[i] = float64(output); p.Schema.Task == data.Regression {
			p.values[i] = p.Schema.Unscale(output)
		}
	}
	for i := range p.predictions {
		p.predictions[i].Values = p.values[i*p.Outputs:][:p.Outputs:p.Outputs]
	}
}
