package job

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/tensor"
)

// EvalRows is how many rows a model evaluates at once. It is part of the numerics version.
const EvalRows = 256

// Parts are what one worker needs to train a job. They serve one trainer at a time.
type Parts struct {
	Spec      *Spec
	Data      *data.Dataset
	Plan      data.Plan
	Model     model.Model
	Optimizer *optim.Optimizer

	weights []tensor.Tensor // from model.init or --from
}

// Build opens the spec's files in the cache, and builds its model and optimizer.
// Beyond the initial weights that the spec may name, it allocates nothing large.
func Build(spec *Spec, cache *data.Cache, threads int) (*Parts, error) {
	dataset, err := cache.Open(spec.Data)
	if err != nil {
		return nil, err
	}
	parts, err := Assemble(spec, dataset, threads)
	if err == nil && spec.weights() != "" {
		err = parts.loadWeights(cache)
	}
	if err != nil {
		_ = dataset.Close()
		return nil, spec.source.locate(err)
	}
	return parts, nil
}

// Assemble is Build for data that is already open, and initial weights that come from the seed.
func Assemble(spec *Spec, dataset *data.Dataset, threads int) (*Parts, error) {
	p := &Parts{Spec: spec, Data: dataset, Plan: spec.plan(dataset)}
	switch {
	case spec.Numerics != tensor.Numerics:
		return nil, fmt.Errorf("the job was sealed for numerics version %d, and this program has version %d: run the same release of Lockstep everywhere", spec.Numerics, tensor.Numerics)
	case spec.StepsPerEpoch != p.Plan.StepsPerEpoch():
		return nil, fmt.Errorf("the spec has %d steps in an epoch, but its data gives %d: submit the job again", spec.StepsPerEpoch, p.Plan.StepsPerEpoch())
	case spec.EarlyStop != nil && dataset.Eval == nil:
		return nil, option.At("early_stop", errors.New("watches the evaluation loss, but the job has no evaluation data: add data.holdout or data.eval"))
	}
	var err error
	if p.Model, err = buildModel(spec, dataset.Schema, threads); err != nil {
		return nil, option.At("model", err)
	}
	if err := p.checkParameters(); err != nil {
		return nil, err
	}
	p.Optimizer, err = optim.New(spec.Config, optim.Job{
		Parameters: p.Model.Parameters(), Steps: spec.Steps, Threads: threads, Curvature: model.HasCurvature(p.Model),
		SameObjective: spec.Batch == FullBatch, // no model draws random numbers in a step
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

func buildModel(spec *Spec, schema *data.Schema, threads int) (model.Model, error) {
	options, err := model.Decode(spec.Model)
	if err != nil {
		return nil, err
	}
	if options.Task() != schema.Task {
		return nil, fmt.Errorf("is for %s, but the data was prepared for %s: submit the job again", options.Task(), schema.Task)
	}
	return options.Build(model.Env{Schema: schema, Seed: spec.Seed, Threads: threads})
}

func (p *Parts) loadWeights(cache *data.Cache) error {
	path, err := cache.Path(p.Spec.weights())
	if err != nil {
		return fmt.Errorf("the weights that the run started from are gone: give model.init or --from again: %w", err)
	}
	p.weights, err = readWeights(path, p.Model.Parameters())
	return err
}

// InitWeights fills weights with those of step 0.
func (p *Parts) InitWeights(weights []float32) {
	if p.weights == nil {
		p.Model.Init(weights)
	}
	for _, t := range p.weights {
		weights = weights[copy(weights, tensor.Values[float32](t)):]
	}
}

// Close releases the data.
func (p *Parts) Close() error { return p.Data.Close() }
