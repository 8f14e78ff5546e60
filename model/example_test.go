package model_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/local"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor/vec"
)

// svm is one linear support vector machine for each class, with a squared hinge loss.
type svm struct {
	Margin float32 `json:"margin" range:"(0,inf)" help:"the score beyond which a row costs nothing"`
}

func init() { model.Register("svm", svm{Margin: 1}) }

func (svm) Task() data.Task { return data.Classification }

func (svm) Declare(schema *data.Schema) ([]model.Parameter, error) {
	classes := len(schema.Classes)
	return []model.Parameter{
		{Name: "weight", Shape: []int{classes, schema.Width()}, Init: model.Normal(0.01)},
		{Name: "bias", Shape: []int{classes}},
	}, nil
}

func (m svm) Compute(s *model.Shard) (model.Loss, error) {
	weight, bias := s.Weights("weight"), s.Weights("bias")
	weightGradient, biasGradient := s.Gradient("weight"), s.Gradient("bias")
	loss := model.Loss{Weight: float64(s.Rows())}
	for row := range s.Rows() {
		x, scores := s.Inputs(row), s.Outputs(row)
		for class := range scores {
			from, to := class*len(x), (class+1)*len(x)
			scores[class] = float32(vec.Dot(weight[from:to], x)) + bias[class]
			miss := max(0, scores[class]+m.Margin)
			if class == s.Class(row) {
				miss = min(0, scores[class]-m.Margin)
			}
			loss.Sum += float64(miss * miss) // the conversion keeps the compiler from fusing the two
			vec.AddScaled(weightGradient[from:to], 2*miss, x)
			biasGradient[class] += float32(2 * miss)
		}
	}
	return loss, nil
}

// A program registers a model of its own, and trains it.
func Example() {
	dir, err := os.MkdirTemp("", "svm")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	file, err := job.Parse(`
data: {train: {table: ../examples/data/digits.csv.gz, label: digit}, holdout: 0.2}
model: {name: svm, margin: 0.5}
optimizer: {name: adam, lr: 0.01}
batch: 64
epochs: 10`)
	if err != nil {
		log.Fatal(err)
	}
	trained, err := local.Train(context.Background(), file, local.Training{Dir: dir, Cache: dir})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("accuracy %.2f, digest %s\n", trained.Eval["accuracy"], trained.Digest)
	// Output: accuracy 0.96, digest 3343d3d855f29e1129db9b264882d294
}
