package train

import (
	"context"
	"fmt"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

// Probe trains a tiny fixed job through the real kernels, and returns a hash of the
// result. It is the same on every healthy worker of one numerics version.
func Probe() string {
	digest, err := probe()
	if err != nil {
		return "the probe failed: " + err.Error()
	}
	return digest
}

func probe() (string, error) {
	// Prime sizes reach both the kernels' whole tiles and their tails.
	const rows, width, classes = 47, 37, 3
	inputs, labels := make([]float32, rows*width), make([]int32, rows)
	random.New(1, "probe").Uniform(inputs, -1, 1)
	for i := range labels {
		labels[i] = int32(i % classes)
	}
	schema := &data.Schema{Shape: []int{width}, Task: data.Classification, Classes: []string{"a", "b", "c"}, Targets: 1}
	set, err := data.NewSet(schema, tensor.Of("inputs", inputs, rows, width), tensor.Of("labels", labels, rows, 1))
	if err != nil {
		return "", err
	}

	spec := &job.Spec{Numerics: tensor.Numerics, Shuffle: true, Steps: 3, StepsPerEpoch: 2}
	spec.Batch, spec.Shards = 29, 3
	dense := func(width int) any { return map[string]any{"dense": width} }
	spec.Model = map[string]any{"layers": []any{dense(67), "relu", dense(19), "tanh", dense(classes)}, "loss": "cross_entropy"}
	parts, err := job.Assemble(spec, &data.Dataset{Schema: schema, Train: set, Eval: set}, 1)
	if err != nil {
		return "", err
	}
	t, err := New(parts)
	if err != nil {
		return "", err
	}
	outcome, err := t.Run(context.Background(), allreduce.Alone(spec.Shards), Unwatched{}, -1)
	if err != nil {
		return "", fmt.Errorf("in training: %w", err)
	}
	t.state.Put(tensor.Of("eval.loss", []float64{outcome.Metrics["loss"]}))
	return t.state.Digest(), nil
}
