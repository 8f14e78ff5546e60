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
	Optimizer *optim.Optimizer // nil if the model is a Stepper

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
	if p.Model, err = spec.buildModel(model.Env{Schema: dataset.Schema, Threads: threads, Batch: p.Plan.BatchRows(0), Data: dataset}); err != nil {
		return nil, option.At("model", err)
	}
	if err := p.checkParameters(); err != nil {
		return nil, err
	}
	if _, ok := p.Model.(model.Stepper); ok {
		if spec.RoundsGradient() {
			return nil, option.At("wire", fmt.Errorf("%s trains itself, and sends no gradient that could be rounded: remove wire", spec.ModelName()))
		}
		return p, nil
	}
	p.Optimizer, err = optim.New(spec.Config, optim.Job{
		Parameters: p.Model.Parameters(), Steps: spec.Steps, Threads: threads, Curvature: model.HasCurvature(p.Model),
		SameObjective: p.sameObjective(), WhyFirstOrder: whyFirstOrder(p.Model),
	})
	if err != nil {
		return nil, err
	}
	if spec.RoundsGradient() && p.Optimizer.Searches() {
		return nil, option.At("wire", fmt.Errorf("%s needs true gradients for its line search, and bf16 keeps about two digits: "+
			"remove wire, or use a first-order optimizer such as adam", spec.OptimizerName()))
	}
	return p, nil
}

func whyFirstOrder(m model.Model) string {
	if firstOrder, ok := m.(model.FirstOrder); ok {
		return firstOrder.WhyFirstOrder()
	}
	return ""
}

// sameObjective reports whether every step has the same loss as a function of the weights.
func (p *Parts) sameObjective() bool {
	random, ok := p.Model.(model.Random)
	return p.Spec.Batch == fullBatch && (!ok || !random.IsRandom()) && len(model.Buffers(p.Model)) == 0 && p.Data.Schema.Augment == nil
}

// buildModel completes env from the spec, and builds its model.
func (s *Spec) buildModel(env model.Env) (model.Model, error) {
	options, err := model.Decode(s.Model)
	if err != nil {
		return nil, err
	}
	if options.Task() != env.Schema.Task {
		return nil, fmt.Errorf("is for %s, but the data was prepared for %s: submit the job again", options.Task(), env.Schema.Task)
	}
	env.Seed, env.Shards = s.Seed, s.Shards
	return options.Build(env)
}

func (p *Parts) loadWeights(cache *data.Cache) error {
	path, err := cache.Path(p.Spec.weights())
	if err != nil {
		return fmt.Errorf("the weights that the run started from are gone: give model.init or --from again: %w", err)
	}
	p.weights, err = p.readWeights(path)
	return err
}

// Init fills weights with those of step 0, and returns the model's buffers of step 0.
func (p *Parts) Init(weights []float32) []tensor.Tensor {
	if p.weights == nil {
		p.Model.Init(weights)
	}
	return install(p.Model, weights, p.weights)
}

// Close releases the data.
func (p *Parts) Close() error { return p.Data.Close() }
