package sequential

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// productOptions builds a model whose "gradient" is the Hessian times v, so that the gradient's tests apply.
type productOptions struct {
	model.Options
	v []float32
}

type productModel struct {
	model.Curved
	v []float32
}

func (o productOptions) Build(env model.Env) (model.Model, error) {
	return productModel{must(o.Options.Build(env)).(model.Curved), o.v}, nil
}

func (m productModel) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	return m.HessianVector(weights, m.v, batch, losses)
}

// eachProduct runs a test on every layer that has curvature, with a random v.
func eachProduct(t *testing.T, test func(t *testing.T, plain, product problem, v []float32)) {
	eachLayer(t, func(t *testing.T, p problem) {
		if !model.HasCurvature(p.build(1)) {
			t.Skip("it has no second derivative")
		}
		product, v := p, make([]float32, len(p.weights))
		random.New(1, "v").Uniform(v, -1, 1)
		product.options = productOptions{p.options, v}
		test(t, p, product, v)
	})
}

func TestHessianVectorAgreesWithFiniteDifferences(t *testing.T) {
	eachProduct(t, func(t *testing.T, p, product problem, v []float32) {
		const step = 1.0 / 4096
		rows := conform.Shards(3, 3)[1:] // none of these lies within a step of a ReLU's corner
		gradientAt := func(along float32) []float64 {
			moved := p
			moved.weights = slices.Clone(p.weights)
			vec.AddScaled(moved.weights, along, v)
			gradient, _ := moved.mean(rows)
			return gradient
		}
		want, behind := gradientAt(step), gradientAt(-step)
		for i := range want {
			want[i] = (want[i] - behind[i]) / (2 * step)
		}
		got, _ := product.mean(rows)
		wantClose(t, "the product", got, want, 1e-3)
	})
}

func TestHessianVectorIsTheSameOnAnySplit(t *testing.T) {
	eachProduct(t, func(t *testing.T, _, product problem, _ []float32) {
		wantSameBitsEverywhere(t, product, conform.Shards(0, 5, curvatureRows+3, 0, 1))
		want, _ := product.mean(conform.Shards(100, 100, 100))
		got, _ := product.mean(conform.Shards(300))
		wantClose(t, "the product in slices", got, want, 1e-5)
	})
}

// straight hides all of a layer but what every layer has.
type straight struct{ layer.Layer }

type straightOptions struct{ layer.Options }

func (o straightOptions) Build(at layer.Place) (layer.Layer, error) {
	return straight{must(o.Options.Build(at))}, nil
}

func TestOneLayerWithoutASecondDerivativeLeavesNoCurvature(t *testing.T) {
	p := randomProblem("layers: [flatten, {dense: 4}, tanh, relu, {dense: 3}]", []int{5}, 3, 1)
	if !model.HasCurvature(p.build(1)) {
		t.Error("dense layers and activations have no curvature")
	}
	tanh := &p.options.(options).Layers[2]
	tanh.Options = straightOptions{tanh.Options}
	if model.HasCurvature(p.build(1)) {
		t.Error("the model claims curvature")
	}
}
