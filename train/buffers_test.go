package train

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() {
	model.Register("test_tracker", trackerOptions{})
	model.Register("test_stepper", stepperOptions{})
}

// tracker is a network that counts steps, and keeps in private the size of each shard.
// Its loss on new rows grows with the count, so a test sees which buffers were evaluated.
type tracker struct {
	model.Model
	options trackerOptions
	shards  int
	buffers []tensor.Tensor
	sizes   model.Gathered
}

type trackerOptions struct {
	// OverflowAt is the count at which the statistics overflow.
	OverflowAt int64 `json:"overflow_at"`
}

func (trackerOptions) Task() data.Task { return data.Classification }

func (o trackerOptions) Build(env model.Env) (model.Model, error) {
	network, err := must(model.Decode(map[string]any{"layers": []any{map[string]any{"dense": 3}}, "loss": "cross_entropy"})).Build(env)
	return &tracker{Model: network, options: o, shards: env.Shards}, err
}

func (m *tracker) Buffers() []model.Buffer {
	return []model.Buffer{
		{Name: "count", Type: tensor.Int64},
		{Name: "sizes", Type: tensor.Float32, Shape: []int{m.shards}, Private: true},
	}
}

func (m *tracker) InitBuffers([]tensor.Tensor)              {}
func (m *tracker) UseBuffers(buffers []tensor.Tensor) error { m.buffers = buffers; return nil }
func (m *tracker) StatisticsLen() int                       { return m.shards }
func (m *tracker) Statistics() tensor.Folder                { return &m.sizes }
func (m *tracker) count() int64                             { return tensor.Values[int64](m.buffers[0])[0] }

func (m *tracker) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	m.sizes = model.Gathered{Values: make([]float32, m.shards), Bounds: []int{batch.First}}
	for i, rows := range batch.Shards {
		m.sizes.Values[batch.First+i] = float32(len(rows))
		m.sizes.Bounds = append(m.sizes.Bounds, batch.First+i+1)
	}
	if m.count()+1 == m.options.OverflowAt {
		m.sizes.Values[0] = float32(math.NaN())
	}
	return m.Model.Gradient(weights, batch, losses)
}

func (m *tracker) Track(next []tensor.Tensor, sum []float32) {
	tensor.Values[int64](next[0])[0]++
	copy(tensor.Values[float32](next[1]), sum)
}

func (m *tracker) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (model.Loss, error) {
	loss, err := m.Model.Evaluate(weights, set, rows, outputs)
	return model.Loss{Sum: loss.Weight * float64(m.count()), Weight: loss.Weight}, err
}

// stepper predicts a constant, the sum of its moves. Each overshoots more than the last, so early stopping has work to do.
// It takes two sums for a step, and spoils its cache between them.
type stepper struct {
	model.NoParameters
	moves  []float32
	cached float32
}

type stepperOptions struct{}

func (stepperOptions) Task() data.Task                      { return data.Regression }
func (stepperOptions) StepsItself()                         {}
func (stepperOptions) Build(model.Env) (model.Model, error) { return &stepper{}, nil }

func (*stepper) Outputs() int                { return 1 }
func (*stepper) Scratch(int, int) int64      { return 0 }
func (*stepper) InitBuffers([]tensor.Tensor) {}

func (*stepper) Buffers() []model.Buffer {
	return []model.Buffer{{Name: "moves", Type: tensor.Float32, Shape: []int{0}, Grows: true}}
}

func (m *stepper) UseBuffers(buffers []tensor.Tensor) error {
	m.moves, m.cached = tensor.Values[float32](buffers[0]), 3
	for _, move := range m.moves {
		m.cached += move
	}
	return nil
}

func (m *stepper) Step(ctx context.Context, batch model.Batch, ring tensor.Summer) (float64, []tensor.Tensor, error) {
	var misses vec.Stored
	for _, rows := range batch.Shards {
		targets, miss := make([]float32, len(rows)), float32(0)
		batch.Set.Targets(targets, rows)
		for _, target := range targets {
			miss += target - m.cached
		}
		misses = append(misses, []float32{miss})
	}
	sum := tensor.Vector{Float32: make([]float32, 1)}
	if err := ring.Sum(ctx, batch.Step, sum, tensor.Terms{Float32: misses}); err != nil {
		return 0, nil, err
	}
	move := float32(sum.Float32[0] / trainRows * float32(len(m.moves)+1) / 3.5)
	m.cached += move
	if err := ring.Sum(ctx, batch.Step, sum, tensor.Terms{Float32: misses}); err != nil {
		return 0, nil, err
	}
	m.moves = append(m.moves, move)
	return float64(move), []tensor.Tensor{tensor.Of("moves", m.moves)}, nil
}

func (m *stepper) Evaluate(_ []float32, set *data.Set, rows []int, outputs []float32) (loss model.Loss, _ error) {
	set.Targets(outputs, rows)
	for i, target := range outputs {
		outputs[i] = m.cached
		loss.Sum += math.Abs(float64(target - m.cached))
		loss.Weight++
	}
	return loss, nil
}

var (
	tracked = []string{"model={name: test_tracker}", "epochs=5", "early_stop={patience: 2}"}
	stepped = slices.Concat(regression, []string{"model={name: test_stepper}", "optimizer=null", "batch=null", "epochs=30", "early_stop={patience: 2}"})
)

func TestBuffersKeepTheirBits(t *testing.T) {
	for name, sets := range map[string][]string{
		"tracker":                 tracked,
		"tracker and line search": slices.Concat(tracked, []string{"optimizer=lbfgs", "batch=full"}),
		"stepper":                 stepped,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, sets...)
			want, snapshots := f.history()
			if want.outcome.Reason == "" {
				t.Fatal("the job did not stop early")
			}
			used := f.workers(3)
			for _, snapshot := range snapshots {
				for _, w := range used {
					w.restore(snapshot)
				}
				f.wantSame("after a restore", f.run(used, -1), want)
			}
			f.wantSame("on 8 workers", f.finish(8), want)
			failEachSum(t, f)
		})
	}
}

func TestTheBestBuffersAreExportedAndStartAnotherJob(t *testing.T) {
	w := newFixture(t, tracked...).finish(3)
	if sizes := values[float32](w.state, "private.sizes"); !slices.Equal(sizes, []float32{0, 1, 1, 1, 1, 1, 1, 1}) {
		t.Errorf("the last batch of 7 rows was gathered as %v", sizes)
	}
	if count, loss := values[int64](w.state, "model.count")[0], w.outcome.Metrics["loss"]; count != 3*stepsPerEpoch || loss != stepsPerEpoch {
		t.Errorf("counted %d steps, and reported the loss %v, which is not the first epoch's", count, loss)
	}

	for name, sets := range map[string][]string{"count": tracked, "moves": stepped} {
		w := newFixture(t, sets...).finish(1)
		path := filepath.Join(t.TempDir(), "model.safetensors")
		if err := os.WriteFile(path, must(checkpoint.Export(w.snapshot())), 0o600); err != nil {
			t.Fatal(err)
		}
		next := newFixture(t, append(slices.Clone(sets), "model.init="+path)...).workers(1)[0]
		best, _ := w.state.Get(bestPrefix + name)
		if got, _ := next.state.Get(modelPrefix + name); len(best.Bytes) == 0 || !slices.Equal(got.Bytes, best.Bytes) {
			t.Errorf("%s starts as %v, and the best was %v", name, got, best)
		}
	}
}

func TestStatisticsThatOverflowNeverEnterTheState(t *testing.T) {
	sets := []string{"model={name: test_tracker, overflow_at: 3}"}
	f := newFixture(t, sets...)
	workers := f.workers(3)
	f.try(workers, -1)
	wantModelError(t, workers[2].err, 2, true, "not finite")

	skipped := newFixture(t, append(sets, "nonfinite=skip")...).finish(3)
	if !slices.Equal(skipped.weights(), workers[0].weights()) || slices.ContainsFunc(skipped.state.Tensors(), tensor.Tensor.HasNaN) {
		t.Error("a skipped step changed the state")
	}
}

func TestAStepperTakesNoOptimizer(t *testing.T) {
	if spec := newFixture(t, stepped...).spec; spec.OptimizerName() != "" || spec.StepsPerEpoch != 1 {
		t.Errorf("optimizer %q, and %d steps in an epoch", spec.OptimizerName(), spec.StepsPerEpoch)
	}
	path := filepath.Join(t.TempDir(), "job.yaml")
	if err := os.WriteFile(path, []byte(baseJob), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, set := range []string{"optimizer=sgd", "schedule=cosine", "batch=8", "clip={norm: 1}"} {
		key, _, _ := strings.Cut(set, "=")
		if _, err := job.Load(path, append(slices.Clone(stepped), set)); err == nil || !strings.Contains(err.Error(), "no optimizer: remove "+key) {
			t.Errorf("%s: %v", set, err)
		}
	}
}
