package layer_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/local"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor/vec"
)

// gain multiplies each number by a learned factor of its own.
type gain struct {
	Init float32 `json:"init" help:"the factors' first value"`
}

func init() { layer.Register("gain", gain{Init: 1}) }

func (g gain) Declare(input []int) ([]int, []model.Parameter, error) {
	return input, []model.Parameter{{Name: "weight", Shape: input, Init: model.Constant(g.Init)}}, nil
}

func (gain) Forward(r *layer.Row) { vec.MulTo(r.Out, r.In, r.Weights("weight")) }

func (gain) Backward(r *layer.Row) {
	vec.MulTo(r.InGradient, r.OutGradient, r.Weights("weight"))
	gradient := r.Gradient("weight")
	for i, x := range r.In {
		gradient[i] += float32(r.OutGradient[i] * x) // the conversion keeps the compiler from fusing the two
	}
}

// A program registers a layer of its own, and trains a network that has it.
func Example() {
	dir, err := os.MkdirTemp("", "gain")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	file, err := job.Parse(`
data: {train: {table: ../../../examples/data/digits.csv.gz, label: digit}, holdout: 0.2}
model: {layers: [{dense: 32}, {gain: {init: 2}}, relu, {dense: 10}]}
optimizer: {name: adam, lr: 0.01}
batch: 64
epochs: 5`)
	if err != nil {
		log.Fatal(err)
	}
	trained, err := local.Train(context.Background(), file, local.Training{Dir: dir, Cache: dir})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("accuracy %.2f, digest %s\n", trained.Eval["accuracy"], trained.Digest)
	// Output: accuracy 0.95, digest b776a30b475190a619ec81f8934a3cba
}
