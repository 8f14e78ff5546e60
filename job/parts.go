package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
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
	return BuildContext(context.Background(), spec, cache, threads)
}

// BuildContext is Build, but gives up on starting a model's process when ctx ends.
func BuildContext(ctx context.Context, spec *Spec, cache *data.Cache, threads int) (*Parts, error) {
	dataset, err := cache.Open(spec.Data)
	if err != nil {
		return nil, err
	}
	parts := &Parts{Spec: spec, Data: dataset, Plan: spec.plan(dataset)}
	if err = parts.assemble(ctx, threads); err == nil && spec.weights() != "" {
		err = parts.loadWeights(cache)
	}
	if err != nil {
		_ = parts.Close()
		return nil, spec.source.locate(err)
	}
	return parts, nil
}

// Assemble is Build for data that is already open, and initial weights that come from the seed.
func Assemble(spec *Spec, dataset *data.Dataset, threads int) (*Parts, error) {
	p := &Parts{Spec: spec, Data: dataset, Plan: spec.plan(dataset)}
	if err := p.assemble(context.Background(), threads); err != nil {
		_ = Release(p.Model)
		return nil, err
	}
	return p, nil
}

func (p *Parts) assemble(ctx context.Context, threads int) (err error) {
	spec, dataset := p.Spec, p.Data
	switch {
	case spec.Numerics != tensor.Numerics:
		return fmt.Errorf("the job was sealed for numerics version %d, and this program has version %d: run the same release of Lockstep everywhere", spec.Numerics, tensor.Numerics)
	case spec.StepsPerEpoch != p.Plan.StepsPerEpoch():
		return fmt.Errorf("the spec has %d steps in an epoch, but its data gives %d: submit the job again", spec.StepsPerEpoch, p.Plan.StepsPerEpoch())
	case spec.EarlyStop != nil && dataset.Eval == nil:
		return option.At("early_stop", errors.New("watches the evaluation loss, but the job has no evaluation data: add data.holdout or data.eval"))
	}
	if p.Model, err = spec.buildModel(ctx, spec.env(dataset, threads)); err != nil {
		return option.At("model", err)
	}
	if err := p.checkParameters(); err != nil {
		return err
	}
	if _, ok := p.Model.(model.Stepper); ok {
		if spec.RoundsGradient() {
			return option.At("wire", fmt.Errorf("%s trains itself, and sends no gradient that could be rounded: remove wire", spec.ModelName()))
		}
		return nil
	}
	p.Optimizer, err = optim.New(spec.Config, optim.Job{
		Parameters: p.Model.Parameters(), Steps: spec.Steps, Threads: threads, Curvature: model.HasCurvature(p.Model),
		SameObjective: p.sameObjective(), WhyFirstOrder: whyFirstOrder(p.Model),
	})
	if err != nil {
		return err
	}
	if spec.RoundsGradient() && p.Optimizer.Searches() {
		return option.At("wire", fmt.Errorf("%s needs true gradients for its line search, and bf16 keeps about two digits: "+
			"remove wire, or use a first-order optimizer such as adam", spec.OptimizerName()))
	}
	return nil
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

// env is what the model is built for, to train on the dataset.
func (s *Spec) env(dataset *data.Dataset, threads int) model.Env {
	return model.Env{Schema: dataset.Schema, Seed: s.Seed, Threads: threads, Shards: s.Shards, Batch: s.plan(dataset).BatchRows(0), Data: dataset}
}

func (s *Spec) buildModel(ctx context.Context, env model.Env) (_ model.Model, err error) {
	defer option.Recover(&err, "model", s.ModelName())
	options, err := model.Decode(s.Model)
	if err != nil {
		return nil, err
	}
	if options.Task() != env.Schema.Task {
		return nil, fmt.Errorf("is for %s, but the data was prepared for %s: submit the job again", options.Task(), env.Schema.Task)
	}
	if hosted, ok := options.(model.HostedOptions); ok {
		return hosted.BuildContext(ctx, env)
	}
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

// Probe names the arithmetic of a model.Hosted, once it has shown that it repeats. For any other model it is "".
func (p *Parts) Probe(ctx context.Context) (string, error) {
	if hosted, ok := p.Model.(model.Hosted); ok {
		return hosted.Probe(ctx)
	}
	return "", nil
}

// NewWeights returns memory for the state's weights, which lasts until Close. It follows Probe.
func (p *Parts) NewWeights() []float32 {
	if hosted, ok := p.Model.(model.Hosted); ok {
		return hosted.Weights()
	}
	return raw.Make[float32](tensor.TotalLen(p.Model.Parameters()))
}

// Init fills weights with those of step 0, and returns the model's buffers of step 0.
func (p *Parts) Init(weights []float32) []tensor.Tensor {
	if p.weights == nil {
		p.Model.Init(weights)
	}
	return install(p.Model, weights, p.weights)
}

// Close releases the data and the model.
func (p *Parts) Close() error { return errors.Join(Release(p.Model), p.Data.Close()) }

// Release ends the process of a model.Hosted. It does nothing to any other model, or to nil.
func Release(m model.Model) error {
	if hosted, ok := m.(model.Hosted); ok {
		return hosted.Close()
	}
	return nil
}
