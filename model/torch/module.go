package torch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	// evalRows is job.EvalRows, the most that Evaluate is given.
	evalRows = 256
	// pythonBytes is what an interpreter takes once it has imported PyTorch.
	pythonBytes = 300 << 20
	byteTokens  = 256
)

// module is a job's torch.nn.Module, as a model.Hosted.
type module struct {
	env    model.Env
	load   load
	feeder *feeder
	description
	weights int // the number of them

	child  *child // nil until it is needed
	memory []byte
	probe  string

	buffers    []tensor.Tensor
	newBuffers bool // the child has yet to see the fixed ones
	request    []byte
	gradients  vec.Stored
	statistics vec.Stored
	unused     []bool
}

func newModule(o Options, env model.Env) (*module, error) {
	if o.Dataset && env.Data == nil {
		return nil, fmt.Errorf("the model was trained on the dataset(split) of %s, so Lockstep cannot read input for it: load the file into the module with load_state_dict", o.File)
	}
	m := &module{env: env, load: o.newLoad(env.Seed)}
	var err error
	if m.feeder, err = newFeeder(o, env); err != nil {
		return nil, err
	}
	m.load.Shards, m.load.Rows, m.load.AnyDevice = env.Shards, max(m.shardRows(), evalRows), env.Data == nil
	m.load.Arrays, err = m.feeder.arrays()
	return m, err
}

// shardRows is the most rows in a shard.
func (m *module) shardRows() int { return (m.env.Batch + m.env.Shards - 1) / m.env.Shards }

// described is the last description that a child gave. A command builds its model
// several times before it computes anything, and Python takes seconds to start.
var described atomic.Pointer[answer]

type answer struct {
	question []byte
	description
}

func (m *module) question() []byte {
	l := m.load
	l.AnyDevice = false
	text, _ := json.Marshal([]any{Allowed().Path, l}) // plain, finite data
	return text
}

func (m *module) describe(ctx context.Context) error {
	if last := described.Load(); last != nil && bytes.Equal(last.question, m.question()) {
		m.description, m.weights = last.description, tensor.TotalLen(last.Parameters)
		return nil
	}
	return m.start(ctx)
}

// start gives the module a child, if it has none.
func (m *module) start(ctx context.Context) (err error) {
	if m.child != nil {
		return nil
	}
	if m.child, err = startChild(m.load.File, m.load.Threads); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, m.child.kill)()
	defer func() {
		if err != nil {
			err = cmp.Or(ctx.Err(), m.feeder.hint(err))
			_ = m.Close()
		}
	}()
	var d description
	if err := m.child.ask("load", m.load, &d); err != nil {
		return err
	}
	described.Store(&answer{m.question(), d})
	if m.weights > 0 && d.Layout != m.Layout {
		return fmt.Errorf("%s does not repeat: it has built two modules of different sizes. %s", m.load.File, repeatCure)
	}
	m.description, m.weights, m.newBuffers = d, tensor.TotalLen(d.Parameters), true
	if err := m.feeder.checkRows(d.Rows); err != nil {
		return fmt.Errorf("%s: %w", m.load.File, err)
	}
	if m.memory, err = syscall.Mmap(int(m.child.memory.Fd()), 0, d.Layout.Size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED); err != nil {
		return fmt.Errorf("cannot share %d bytes with Python: %w", d.Layout.Size, err)
	}
	return nil
}

// EndWith implements model.Hosted.
func (m *module) EndWith(ctx context.Context) { context.AfterFunc(ctx, m.child.kill) }

// Close implements model.Hosted.
func (m *module) Close() (err error) {
	if m.child != nil {
		m.child.close()
	}
	if m.memory != nil {
		err = syscall.Munmap(m.memory)
	}
	m.child, m.memory, m.gradients = nil, nil, nil
	return err
}

func (m *module) floats(offset, n int) []float32 { return raw.As[float32](m.memory[offset:][:4*n]) }

func (m *module) slot(i int) int { return m.Layout.Slots + i*m.Layout.Slot }

func (m *module) results(slot int) []float64 {
	return raw.As[float64](m.memory[m.slot(slot)+m.Layout.Results:][:3*8])
}

// Parameters implements model.Model.
func (m *module) Parameters() []tensor.Info { return m.description.Parameters }

// Aliases implements model.Hosted.
func (m *module) Aliases() map[string]string { return m.description.Aliases }

// Weights implements model.Hosted.
func (m *module) Weights() []float32 { return m.floats(m.Layout.Weights, m.weights) }

// Init implements model.Model.
func (m *module) Init(weights []float32) { copy(weights, m.floats(m.Layout.InitialWeights, m.weights)) }

// IsRandom implements model.Random: any module may be.
func (*module) IsRandom() bool { return true }

// Scratch implements model.Model. It cannot know the size of the activations.
func (m *module) Scratch(shards, _ int) int64 {
	const inChild = 2 // the initial weights, and the gradient before it is copied
	return pythonBytes + int64(4*m.weights)*int64(inChild+shards) + 3*int64(m.Layout.InitialBuffers-m.Layout.Buffers)
}

// Outputs implements model.Model. It is 0 unless the module's outputs can be read as predictions.
func (m *module) Outputs() int {
	n, schema := m.description.Outputs, m.env.Schema
	fits := !m.load.Dataset
	switch schema.Task {
	case data.Classification:
		fits = n == len(schema.Classes) || n == 1 && len(schema.Classes) == 2
	case data.Regression:
		fits = n == schema.Targets
	case data.NextToken:
		fits = m.Accuracy && n <= byteTokens
	}
	if !fits {
		return 0
	}
	return n
}

// begin shows the child the weights and buffers, and starts a request.
func (m *module) begin(command string, weights []float32) {
	at := m.Layout.OtherWeights
	for _, own := range [...]int{m.Layout.Weights, m.Layout.InitialWeights} {
		if unsafe.SliceData(weights) == unsafe.SliceData(m.floats(own, 1)) {
			at = own
		}
	}
	if at == m.Layout.OtherWeights {
		copy(m.floats(at, m.weights), weights)
	}
	for i, b := range m.description.Buffers {
		if m.newBuffers || b.Merge != fixed {
			copy(m.memory[m.Layout.Buffers+b.Offset:], m.buffers[i].Bytes)
		}
	}
	m.request = append(strconv.AppendQuote(append(m.request[:0], '['), command), ',')
	m.add(int64(at), flag(m.newBuffers))
	m.newBuffers = false
}

// add appends numbers to the request, each with a comma after it.
func (m *module) add(numbers ...int64) {
	for _, n := range numbers {
		m.request = append(strconv.AppendInt(m.request, n, 10), ',')
	}
}

// endList closes the request's innermost list.
func (m *module) endList() { m.request = append(bytes.TrimSuffix(m.request, []byte(",")), ']', ',') }

func (m *module) send() error {
	m.endList()
	m.request[len(m.request)-1] = '\n'
	return m.child.call(m.request, nil)
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func (m *module) seed(site string, a, b int64) int64 {
	return int64(random.New(m.env.Seed, site, uint64(a), uint64(b)).Uint64(0) >> 1)
}

func (m *module) feed(slot int, set *data.Set, rows []int, step int64) error {
	memory := m.memory[m.slot(slot):]
	return m.feeder.fill(memory[m.Layout.Inputs:], memory[m.Layout.Labels:], set, rows, step)
}

// Gradient implements model.Model.
func (m *module) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	for i := len(m.gradients); i < len(batch.Shards); i++ {
		m.gradients = append(m.gradients, m.floats(m.slot(i)+m.Layout.Gradient, m.weights))
	}
	m.begin("train", weights)
	m.request = append(m.request, '[')
	for i, rows := range batch.Shards {
		if len(rows) == 0 {
			clear(m.gradients[i])
			clear(m.results(i))
			continue
		}
		if err := m.feed(i, batch.Set, rows, batch.Step); err != nil {
			return nil, err
		}
		m.request = append(m.request, '[')
		m.add(int64(i), int64(len(rows)), m.seed("torch.train", batch.Step, int64(batch.First+i)))
		m.endList()
	}
	m.endList()
	if err := m.send(); err != nil {
		return nil, err
	}
	for i, rows := range batch.Shards {
		losses[i] = model.Loss{Sum: m.results(i)[0], Weight: float64(len(rows))}
		m.collect(i, batch)
	}
	return &m.gradients, nil
}

// Evaluate implements model.Model.
func (m *module) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (model.Loss, error) {
	if m.Outputs() == 0 {
		return model.Loss{}, errors.New("the module does not return one tensor with a value for each class or label, so its outputs cannot be read as predictions: " +
			"load the model into it with load_state_dict")
	}
	return m.evaluate(weights, set, rows, outputs)
}

// evaluate leaves outputs alone if it is nil.
func (m *module) evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (model.Loss, error) {
	if len(rows) > m.load.Rows {
		return model.Loss{}, fmt.Errorf("a torch model evaluates at most %d rows at once, not %d", m.load.Rows, len(rows))
	}
	if err := m.start(context.Background()); err != nil || len(rows) == 0 {
		return model.Loss{}, err
	}
	if err := m.feed(0, set, rows, notTraining); err != nil {
		return model.Loss{}, err
	}
	clear(m.results(0))
	m.begin("evaluate", weights)
	m.add(int64(len(rows)), m.seed("torch.evaluate", int64(rows[0]), 0), flag(m.env.Data != nil && set != m.env.Data.Train), flag(outputs != nil))
	if err := m.send(); err != nil {
		return model.Loss{}, err
	}
	copy(outputs, m.floats(m.slot(0)+m.Layout.Outputs, len(rows)*m.description.Outputs))
	return model.Loss{Sum: m.results(0)[0], Weight: float64(len(rows))}, nil
}

// measured is a module whose metrics Lockstep cannot work out from its outputs and the job's labels.
type measured struct{ *module }

// Metrics implements model.Measured.
func (m measured) Metrics() []string {
	if m.Accuracy {
		return []string{"accuracy"}
	}
	return nil
}

// Measure implements model.Measured.
func (m measured) Measure(weights []float32, set *data.Set, rows []int, metrics []model.Loss) (model.Loss, error) {
	loss, err := m.evaluate(weights, set, rows, nil)
	if err == nil && m.Accuracy && len(rows) > 0 {
		metrics[0] = model.Loss{Sum: m.results(0)[1], Weight: m.results(0)[2]}
	}
	return loss, err
}
