package conform

import (
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// flawed is a linear regression through a ReLU, with one of the mistakes that an author might make.
type flawed struct {
	flaw           string
	width, threads int
	calls          int
	stored         vec.Stored
}

var hiddenCount int

func (m *flawed) Parameters() []tensor.Info {
	return []tensor.Info{{Name: "weight", Type: tensor.Float32, Shape: []int{m.width}}}
}
func (*flawed) Outputs() int           { return 1 }
func (*flawed) Scratch(_, _ int) int64 { return 0 }

func (m *flawed) Init(weights []float32) {
	if m.flaw == "starts from a global" {
		hiddenCount++
	}
	random.New(uint64(hiddenCount), "weight").Uniform(weights, -0.02, 0.02)
}

func (m *flawed) row(weights []float32, set *data.Set, row int, gradient []float32) (output float32, loss float64) {
	x, y := make([]float32, m.width), make([]float32, 1)
	set.Inputs(x, []int{row})
	set.Targets(y, []int{row})
	output = max(0, float32(vec.Dot(weights, x))+0.5)
	miss := output - y[0]
	if gradient != nil && output > 0 {
		vec.AddScaled(gradient, 2*miss, x)
	}
	return output, float64(miss * miss)
}

func (m *flawed) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	m.calls++
	if m.flaw == "reads a global" {
		hiddenCount++
	}
	for s, rows := range batch.Shards {
		if len(rows) == 0 && m.flaw == "skips an empty shard" && s < len(m.stored) {
			continue
		}
		gradient := m.stored.Zeroed(s, m.width)
		losses[s] = model.Loss{Weight: float64(len(rows))}
		for _, row := range rows {
			_, loss := m.row(weights, batch.Set, row, gradient)
			losses[s].Sum += loss
		}
		if len(rows) == 0 {
			continue
		}
		switch m.flaw {
		case "averages the gradient":
			vec.Scale(gradient, 1/float32(len(rows)))
		case "is 2% off":
			vec.Scale(gradient, 1.02)
		case "forgets the last weight":
			gradient[m.width-1] = 0
		case "gives no weight":
			losses[s].Weight = 0
		case "writes its weights":
			weights[0] *= 0.999
		}
		gradient[0] += 1e-5 * float32(map[string]int{
			"reads a global": hiddenCount, "counts its calls": m.calls, "counts its shards": len(batch.Shards),
			"counts its threads": m.threads, "depends on the processor": int(kernel.Active()), "depends on the step": int(batch.Step),
		}[m.flaw])
	}
	return &m.stored, nil
}

func (m *flawed) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (total model.Loss, _ error) {
	for i, row := range rows {
		output, loss := m.row(weights, set, row, nil)
		if m.flaw != "predicts nothing" {
			outputs[i] = output
		}
		total.Sum, total.Weight = total.Sum+loss, total.Weight+1
	}
	switch m.flaw {
	case "centers its outputs":
		vec.AddScalar(outputs, -float32(vec.Sum(outputs))/float32(len(rows)))
	case "evaluates a mean":
		total.Sum /= total.Weight
	}
	return total, nil
}

func flawedSubject(flaw string, width int) Subject {
	const rows = 9
	inputs, labels := make([]float32, rows*width), make([]float32, rows)
	random.New(1, "inputs").Uniform(inputs, -1, 1)
	random.New(1, "labels").Uniform(labels, -1, 1)
	schema := &data.Schema{Shape: []int{width}, Task: data.Regression, Targets: 1}
	set := must(data.NewSet(schema, tensor.Of("", inputs, rows, width), tensor.Of("", labels, rows, 1)))
	s := Subject{
		Build: func(threads int) (model.Model, error) {
			return &flawed{flaw: flaw, width: width, threads: threads}, nil
		},
		Weights: make([]float32, width),
		Batches: []model.Batch{{Set: set, Shards: Shards(4, 0, 2, 3)}},
		Small:   model.Batch{Set: set, Shards: Shards(5, 1)},
	}
	random.New(1, "weights").Uniform(s.Weights, -0.02, 0.02)
	return s
}

// The wider model is tried along directions, and not a weight at a time.
var widths = []int{7, eachWeightUpTo + 1}

func TestASoundModelPasses(t *testing.T) {
	for _, width := range widths {
		Checks.Run(t, flawedSubject("", width))
	}
}

func TestEachCheckFindsItsFlaws(t *testing.T) {
	flaws := map[string][]string{
		"GradientIsThatOfTheLoss": {"averages the gradient", "is 2% off", "forgets the last weight", "gives no weight"},
		"Repeats":                 {"starts from a global", "reads a global"},
		"LeavesTheWeightsAlone":   {"writes its weights"},
		"ForgetsEarlierCalls":     {"counts its calls"},
		"SameBitsOnAnyRing":       {"counts its shards", "counts its threads", "depends on the processor"},
		"EmptyShardsAddNothing":   {"skips an empty shard"},
		"DeclaresItsRandomness":   {"depends on the step"},
		"EvaluatesEachRowAlone":   {"centers its outputs", "predicts nothing", "evaluates a mean"},
	}
	if len(kernel.Available()) == 1 {
		flaws["SameBitsOnAnyRing"] = slices.Delete(flaws["SameBitsOnAnyRing"], 2, 3)
	}
	for _, check := range Checks {
		if flaws[check.Name] == nil {
			t.Errorf("%s has no flaw to find", check.Name)
		}
		for _, flaw := range flaws[check.Name] {
			for _, width := range widths {
				if err := check.On(flawedSubject(flaw, width)); err == nil || strings.HasPrefix(err.Error(), "panic") {
					t.Errorf("of a model of %d weights that %s, %s says %v", width, flaw, check.Name, err)
				}
			}
		}
	}
}
