package model

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Simple is a model written for one shard. The one method Compute serves
// training, evaluation and prediction, and shards run on several threads.
//
// It may also have IsRandom() bool, to use [Shard.Random], and Outputs(*data.Schema) int,
// if a row's prediction is not one value for each class, token or target.
type Simple interface {
	Family

	// Declare lists the tensors to learn, or says why the model does not suit the data.
	Declare(schema *data.Schema) ([]Parameter, error)

	// Compute fills each row's Outputs, and adds the gradient of each row's loss to the shard's
	// Gradient. It returns the sum of those losses and their weight, which is usually the number
	// of rows. It must depend on nothing but its options and the Shard, and keep nothing.
	Compute(shard *Shard) (Loss, error)
}

// simpleOptions makes Options of a Simple.
type simpleOptions struct {
	Simple
	name string
}

func (o simpleOptions) Build(env Env) (_ Model, err error) {
	defer option.Recover(&err, "model", o.name)
	declared, err := o.Declare(env.Schema)
	if err != nil {
		return nil, err
	}
	m := &simpleModel{simple: o.Simple, name: o.name, Env: env, outputs: o.outputs(env.Schema)}
	if m.Layout, err = NewLayout("", declared); err != nil {
		return nil, fmt.Errorf("%s %w", o.name, err)
	}
	if len(declared) == 0 || m.outputs < 0 {
		return nil, fmt.Errorf("%s declares %d parameters and %d outputs: it needs a parameter to learn, and 0 or more outputs", o.name, len(declared), m.outputs)
	}
	for range max(env.Threads, 1) {
		m.shards = append(m.shards, &Shard{of: m, codes: make([]int32, max(env.Schema.Targets, 1))})
	}
	m.computeHeld = m.computeShard
	return m, nil
}

func (o simpleOptions) outputs(schema *data.Schema) int {
	if own, ok := o.Simple.(interface{ Outputs(*data.Schema) int }); ok {
		return own.Outputs(schema)
	}
	return map[data.Task]int{data.Classification: len(schema.Classes), data.Regression: schema.Targets, data.NextToken: schema.Vocabulary}[schema.Task]
}

// simpleModel is the Model of a Simple. It stores a gradient for each shard.
type simpleModel struct {
	*Layout
	Env
	simple  Simple
	name    string
	outputs int

	shards []*Shard // one for each thread
	stored vec.Stored
	unused []float32 // the gradient of an evaluation

	// The call of Gradient in progress.
	weights     []float32
	batch       Batch
	losses      []Loss
	errs        []error
	computeHeld func(shard, thread int)
}

func (m *simpleModel) Outputs() int           { return m.outputs }
func (m *simpleModel) Init(weights []float32) { m.Fill(weights, m.Seed) }

func (m *simpleModel) IsRandom() bool {
	random, ok := m.simple.(interface{ IsRandom() bool })
	return ok && random.IsRandom()
}

func (m *simpleModel) Scratch(shards, rows int) int64 {
	return 4 * (int64(shards+1)*int64(tensor.TotalLen(m.infos)) + int64(len(m.shards))*int64(rows*m.outputs+2*m.Schema.Width()))
}

func (m *simpleModel) Gradient(weights []float32, batch Batch, losses []Loss) (tensor.Folder, error) {
	for len(m.stored) < len(batch.Shards) {
		m.stored, m.errs = append(m.stored, raw.Make[float32](len(weights))), append(m.errs, nil)
	}
	m.weights, m.batch, m.losses = weights, batch, losses
	parallel.For(m.Threads, len(batch.Shards), m.computeHeld)
	return &m.stored, cmp.Or(m.errs[:len(batch.Shards)]...)
}

func (m *simpleModel) computeShard(i, thread int) {
	s := m.shards[thread]
	s.set, s.rows, s.step, s.training = m.batch.Set, m.batch.Shards[i], m.batch.Step, true
	s.weights, s.gradient = m.weights, m.stored[i]
	clear(s.gradient)
	m.losses[i], m.errs[i] = m.compute(s)
}

func (m *simpleModel) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (Loss, error) {
	s := m.shards[0]
	m.unused = raw.Reuse(m.unused, len(weights))
	s.set, s.rows, s.training, s.weights, s.gradient = set, rows, false, weights, m.unused
	loss, err := m.compute(s)
	if err == nil && len(s.outputs) > 0 && !s.predicted {
		err = fmt.Errorf("the model %q predicted nothing: Compute must fill each row's Outputs", m.name)
	}
	copy(outputs, s.outputs)
	return loss, err
}

func (m *simpleModel) compute(s *Shard) (loss Loss, err error) {
	s.outputs, s.predicted = raw.Reuse(s.outputs, s.Rows()*m.outputs), false
	clear(s.outputs)
	if s.Rows() == 0 {
		return Loss{}, nil
	}
	defer option.Recover(&err, "model", m.name)
	if loss, err = m.simple.Compute(s); err != nil {
		return Loss{}, fmt.Errorf("the model %q: %w", m.name, err)
	}
	// Rows may all weigh nothing, but then they have no gradient either.
	weightless := loss == Loss{} && (!s.training || !slices.ContainsFunc(s.gradient, func(g float32) bool { return g != 0 }))
	if !(loss.Weight > 0 && loss.Weight <= math.MaxFloat64) && !weightless {
		return Loss{}, fmt.Errorf("the model %q gave %d rows the weight %v: set Loss.Weight to what the loss is to be divided by, such as the number of rows", m.name, s.Rows(), loss.Weight)
	}
	return loss, nil
}
