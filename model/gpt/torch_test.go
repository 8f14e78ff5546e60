package gpt

import (
	"os"
	"slices"
	"testing"

	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func TestAgreesWithPyTorch(t *testing.T) {
	const context, rows, prompt, tolerance = 19, 5, 7, 1e-5 // the sizes are those of testdata/write_golden.py
	tensors, _, err := safetensors.Parse(must(os.ReadFile("testdata/golden.safetensors")))
	golden := map[string]tensor.Tensor{}
	for _, each := range must(tensors, err) {
		golden[each.Name] = each
	}
	values := func(name string) []float32 { return tensor.Values[float32](golden[name]) }
	mean := func(l model.Loss) []float32 { return []float32{float32(l.Sum / l.Weight)} }

	text := golden["text"].Bytes
	p := newProblem(options{Blocks: 2, Heads: 2, Width: 12}, context, text)
	m := p.build(1)
	if want := (len(golden) - 5) / 2; len(m.Parameters()) != want {
		t.Fatalf("there are %d tensors, and in PyTorch %d", len(m.Parameters()), want)
	}
	for _, got := range tensor.Split(p.weights, m.Parameters()) {
		if want := golden["weights."+got.Name]; !slices.Equal(got.Shape, want.Shape) {
			t.Fatalf("%s has the shape %v, and in PyTorch %v", got.Name, got.Shape, want.Shape)
		}
		copy(got.Bytes, golden["weights."+got.Name].Bytes)
	}

	gradient, losses := conform.Sum(m, p.weights, p.batch(3, 0, 2), 3, 1000)
	wantClose(t, "the loss", mean(conform.Total(losses)), values("loss"), tolerance)
	vec.Scale(gradient, float32(1/conform.Total(losses).Weight))
	for _, got := range tensor.Split(gradient, m.Parameters()) {
		wantClose(t, "the gradient of "+got.Name, tensor.Values[float32](got), values("gradient."+got.Name), tolerance)
	}

	m.sliceRows = 2
	outputs, metrics := make([]float32, rows*m.Outputs()), make([]model.Loss, len(m.Metrics()))
	wantClose(t, "the evaluated loss", mean(must(m.Evaluate(p.weights, p.set, conform.Shards(rows)[0], outputs))), values("loss"), tolerance)
	wantClose(t, "the outputs", outputs, values("last"), tolerance)
	wantClose(t, "the measured loss", mean(must(m.Measure(p.weights, p.set, conform.Shards(rows)[0], metrics))), values("loss"), tolerance)
	wantClose(t, "the accuracy", mean(metrics[0]), values("accuracy"), tolerance)

	next := func(text []byte) []float32 {
		logits := make([]float32, m.Outputs())
		return must(logits, m.Next(p.weights, text, logits))
	}
	wantClose(t, "the logits after a short prompt", next(text[:prompt]), values("after_prompt"), tolerance)
	wantClose(t, "the logits after a long prompt", next(text[:len(text)-1]), values("last")[(rows-1)*vocabulary:], tolerance)
	wantClose(t, "the logits after no prompt", next(nil), next([]byte("\n")), 0)
}
