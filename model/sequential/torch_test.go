package sequential

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/tensor"
)

func TestAgreesWithPyTorch(t *testing.T) {
	var cases []struct {
		Model          map[string]any
		Shape          []int
		Inputs, Labels []float32
		Outputs        []float64
		Loss           float64
		Parameters     []struct {
			Name     string
			Shape    []int
			Values   []float32
			Gradient []float64
		}
	}
	if err := json.Unmarshal(must(os.ReadFile("testdata/golden.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatal("no golden cases: ", err)
	}
	for _, c := range cases {
		const rows, tolerance = 11, 1e-6
		p := problem{options: must(model.Decode(c.Model))}
		p.schema = schemaFor(p.options.Task(), c.Shape, len(c.Outputs)/rows)
		p.set = newSet(p.schema, c.Inputs, c.Labels)
		m := p.build(1)
		var wantGradient []float64
		for i, want := range c.Parameters {
			if got := m.Parameters()[i]; got.Name != want.Name || !slices.Equal(got.Shape, want.Shape) {
				t.Fatalf("parameter %d is %v, want %s %v", i, got, want.Name, want.Shape)
			}
			p.weights, wantGradient = append(p.weights, want.Values...), append(wantGradient, want.Gradient...)
		}

		outputs := make([]float32, rows*m.Outputs())
		must(m.Evaluate(p.weights, p.set, conform.Shards(rows)[0], outputs))
		wantClose(t, "the outputs", widen(outputs), c.Outputs, tolerance)
		gradient, loss := p.mean(conform.Shards(6, 0, 1, 4))
		wantClose(t, "the gradient", gradient, wantGradient, tolerance)
		wantClose(t, "the loss", []float64{loss}, []float64{c.Loss}, tolerance)
	}
}

// nn.Linear draws weights and biases uniformly within 1/sqrt(inputs).
func TestInitIsThatOfTorchNN(t *testing.T) {
	p := randomProblem("layers: [{dense: 400}, {dense: 400}, {dense: 400}]", []int{100}, 400, 1)
	seen := map[float64]bool{}
	for i, parameter := range tensor.Split(p.weights, p.build(1).Parameters()) {
		values, bound := widen(tensor.Values[float32](parameter)), []float64{0.1, 0.05, 0.05}[i/2]
		floats.Scale(1/bound, values)
		mean, deviation := stat.MeanStdDev(values, nil)
		wantClose(t, parameter.Name, []float64{floats.Min(values), floats.Max(values), mean, deviation},
			[]float64{-1, 1, 0, 1 / math.Sqrt(3)}, 2/math.Sqrt(float64(len(values))))
		if seen[values[0]] {
			t.Errorf("%s repeats another tensor's numbers", parameter.Name)
		}
		seen[values[0]] = true
	}
	other := make([]float32, len(p.weights))
	must(p.options.Build(model.Env{Schema: p.schema, Seed: 2})).Init(other)
	if slices.Equal(other, p.weights) {
		t.Error("the seed changes nothing")
	}
}
