package rbm

import (
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// initialDeviation is that of Hinton's practical guide.
const initialDeviation = 0.01

// machine gives visible units v and hidden units h the energy -h'Wv - hidden_bias'h - visible_bias'v.
type machine struct {
	options
	visible int
	env     model.Env
	sampler *sampler

	contrast
	chains
	inputs, features, rebuilt gemm.Matrix // of an evaluation
}

func newMachine(o options, env model.Env) *machine {
	m := &machine{options: o, visible: env.Schema.Width(), env: env, sampler: newSampler(env.Threads)}
	m.products = gemm.NewFolder(env.Threads)
	return m
}

func (m *machine) Parameters() []tensor.Info {
	return []tensor.Info{
		{Name: "weight", Type: tensor.Float32, Shape: []int{m.Hidden, m.visible}},
		{Name: "hidden_bias", Type: tensor.Float32, Shape: []int{m.Hidden}},
		{Name: "visible_bias", Type: tensor.Float32, Shape: []int{m.visible}},
	}
}

func (m *machine) split(flat []float32) parameters {
	n := m.Hidden * m.visible
	return parameters{gemm.RowMajor(flat[:n], m.Hidden, m.visible), flat[n : n+m.Hidden], flat[n+m.Hidden:]}
}

func (m *machine) Init(weights []float32) {
	clear(weights)
	random.New(m.env.Seed, "weight").Normal(m.split(weights).weight.Data, 0, initialDeviation)
}

func (m *machine) Outputs() int { return m.Hidden }

// IsRandom implements model.Random.
func (*machine) IsRandom() bool { return true }

// WhyFirstOrder implements model.FirstOrder.
func (*machine) WhyFirstOrder() string {
	return "an RBM's likelihood cannot be computed, and contrastive divergence only samples a direction that tends to raise it"
}

// Evaluate gives the chance that each hidden unit is on.
func (m *machine) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (loss model.Loss, _ error) {
	for slice := range slices.Chunk(rows, sliceRows) {
		m.reconstruct(m.split(weights), set, slice, &loss)
		outputs = outputs[copy(outputs, m.features.Data):]
	}
	return loss, nil
}

// Metrics implements model.Measured. The one metric is the loss, under the name that says what it is.
func (*machine) Metrics() []string { return []string{"reconstruction_error"} }

// Measure implements model.Measured.
func (m *machine) Measure(weights []float32, set *data.Set, rows []int, metrics []model.Loss) (loss model.Loss, _ error) {
	for slice := range slices.Chunk(rows, sliceRows) {
		m.reconstruct(m.split(weights), set, slice, &loss)
	}
	metrics[0] = loss
	return loss, nil
}

// reconstruct goes up and down again with chances in place of samples, and adds the rows' errors to loss.
func (m *machine) reconstruct(p parameters, set *data.Set, rows []int, loss *model.Loss) {
	n := len(rows)
	m.inputs, m.features, m.rebuilt = resized(m.inputs, n, m.visible), resized(m.features, n, m.Hidden), resized(m.rebuilt, n, m.visible)
	set.Inputs(m.inputs.Data, rows)
	m.sampler.multiplier.Mul(m.features, m.inputs, p.weight.T(), gemm.Options{Bias: p.hiddenBias})
	vec.Sigmoid(m.features.Data, m.features.Data)
	m.sampler.multiplier.Mul(m.rebuilt, m.features, p.weight, gemm.Options{Bias: p.visibleBias})
	vec.Sigmoid(m.rebuilt.Data, m.rebuilt.Data)
	addErrors(loss, m.rebuilt, m.inputs, 0, n)
}

// addErrors adds the mean squared error of each row from up to to. It overwrites rebuilt.
func addErrors(loss *model.Loss, rebuilt, inputs gemm.Matrix, from, to int) {
	for r := from; r < to; r++ {
		miss := row(rebuilt, r)
		vec.Sub(miss, row(inputs, r))
		loss.Sum += vec.SumSquares(miss) / float64(len(miss))
		loss.Weight++
	}
}
