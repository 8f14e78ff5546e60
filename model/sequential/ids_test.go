package sequential

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

func buildOnIDs(layers string, vocabulary int) (model.Model, *data.Schema, error) {
	schema := schemaFor(data.Classification, []int{2}, 3)
	schema.Vocabulary = vocabulary
	o, err := model.Decode(parse("layers: [" + layers + ", flatten, {dense: 3}]"))
	if err != nil {
		return nil, nil, err
	}
	m, err := o.Build(model.Env{Schema: schema, Threads: 1})
	return m, schema, err
}

func TestLayersThatDoNotFitIDsOrShapesNameTheCure(t *testing.T) {
	for _, c := range []struct {
		layers     string
		vocabulary int
		want       string
	}{
		{"embedding", 5, "write it like `embedding: 16`"},
		{"{embedding: 4}", 0, "an array of whole numbers"},
		{"relu, {embedding: 4}", 5, "make it the first layer"},
		{"{residual: [{embedding: 1}, flatten]}", 5, "make it the first layer"},
		{"{embedding: {embedding_dim: 4, num_embeddings: 3}}", 5, "set `num_embeddings` to 5 or more"},
		{"residual", 0, "needs its layers"},
		{"{residual: [{dense: 5}]}", 0, "of the shape [2], to the output of its layers, of the shape [5]"},
		{"{residual: [relu, {prelu: 3}]}", 0, "layers[0].residual[1]"},
		{"{prelu: 3}", 0, "write `prelu: 2`"},
		{"{layer_norm: {dims: 2}}", 0, "set `dims` to 1 or less"},
		{"{elu: fast}", 0, "must be a finite number"},
	} {
		if _, _, err := buildOnIDs(c.layers, c.vocabulary); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %v, want %q", c.layers, err, c.want)
		}
	}
}

func TestAnEmbeddingReadsBytesUnscaledAndRefusesUnknownIDs(t *testing.T) {
	m, schema, err := buildOnIDs("{embedding: 4}", 5)
	weights := make([]float32, tensor.TotalLen(must(m, err).Parameters()))
	m.Init(weights)
	evaluate := func(inputs tensor.Tensor) ([]float32, error) {
		outputs := make([]float32, 3)
		_, err := m.Evaluate(weights, must(data.NewSet(schema, inputs, tensor.Of("", []int32{0}, 1, 1))), []int{0}, outputs)
		return outputs, err
	}
	wantBits(t, "the outputs for bytes", must(evaluate(tensor.Of("", []uint8{4, 1}, 1, 2))), must(evaluate(tensor.Of("", []float32{4, 1}, 1, 2))))
	for _, id := range []float32{5, -1, 0.5, 1e30, float32(math.NaN())} {
		if _, err := evaluate(tensor.Of("", []float32{0, id}, 1, 2)); !strings.Contains(fmt.Sprint(err), "only the ids 0 to 4") {
			t.Errorf("the id %v: got %v", id, err)
		}
	}
}
