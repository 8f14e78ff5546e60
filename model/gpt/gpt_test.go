package gpt

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/diff/fd"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Each tensor's gradient is tried along a random direction. The sizes fill vectors and bands, or leave them ragged.
func TestGradientAgreesWithFiniteDifferences(t *testing.T) {
	for _, c := range [][3]int{{2, 32, 32}, {3, 15, 37}, {1, 20, 16}, {4, 8, 1}} {
		p, shards := randomProblem(options{Blocks: 2, Heads: c[0], Width: c[1]}, c[2], 2), shardsOf(2)
		m, outputs := p.build(1), make([]float32, 2*vocabulary)
		gradient, losses := p.sum(m, shards, 1)
		offset := 0
		for _, info := range m.Parameters() {
			along := make([]float32, info.Len())
			random.New(1, info.Name).Uniform(along, -1, 1)
			want := fd.Derivative(func(by float64) float64 {
				moved := slices.Clone(p.weights)
				vec.AddScaled(moved[offset:][:len(along)], float32(by), along)
				return must(m.Evaluate(moved, p.set, shards[0], outputs)).Sum / losses[0].Weight
			}, 0, &fd.Settings{Formula: fd.Central, Step: 0x1p-8})
			if got := vec.Dot(gradient[offset:][:len(along)], along) / losses[0].Weight; !(math.Abs(got-want) <= 3e-4+2e-3*math.Abs(want)) {
				t.Errorf("heads, width and context %v: the slope along %s is %v, want %v", c, info.Name, got, want)
			}
			offset += len(along)
		}
	}
}

func TestSameBitsOnEverySplitLevelAndThreadCount(t *testing.T) {
	for _, c := range [][3]int{{2, 32, 16}, {3, 15, 21}} {
		p, shards := randomProblem(options{Blocks: 2, Heads: c[0], Width: c[1]}, c[2], 7), shardsOf(1, 0, 5, 1)
		want, wantLosses := p.sum(p.build(1), shards, len(shards))
		sliced := false
		for _, level := range kernel.Available() {
			restore := kernel.Use(level)
			for threads, perWorker := range map[int]int{1: 1, 2: 4, 3: 2, 4: 2} {
				m := p.build(threads)
				m.sliceRows = threads
				got, losses := p.sum(m, shards, perWorker)
				if !bytes.Equal(raw.Bytes(got), raw.Bytes(want)) || !slices.Equal(losses, wantLosses) {
					t.Errorf("heads, width and context %v: other bits on %v with %d threads and %d shards a worker", c, level, threads, perWorker)
				}
				m.weightBytes = math.MaxInt32 // as in a model so large that it stores no gradients
				if got, _ = p.sum(m, shards, perWorker); !bytes.Equal(raw.Bytes(got), raw.Bytes(want)) {
					t.Errorf("heads, width and context %v: other bits in one pass, on %v with %d threads", c, level, threads)
				}
				sliced = sliced || m.stored != nil
			}
			restore()
		}
		if !sliced {
			t.Error("no shard was sliced")
		}
	}
}

func TestEmptyShardsAddNothing(t *testing.T) {
	p := randomProblem(options{Blocks: 1, Heads: 2, Width: 8}, 64, 20)
	for _, before := range [][][]int{shardsOf(0, 0), shardsOf(10, 10)} {
		m := p.build(2)
		p.sum(m, before, 2)
		got, losses := p.sum(m, shardsOf(0, 0), 2)
		if !bytes.Equal(raw.Bytes(got), make([]byte, 4*len(got))) || total(losses) != (model.Loss{}) {
			t.Errorf("an empty batch has the loss %v, or a gradient", total(losses))
		}
	}
}

func TestNoTokenSeesALaterOne(t *testing.T) {
	const context = 40
	p := randomProblem(options{Blocks: 2, Heads: 2, Width: 16}, context, 1)
	r, text := p.build(1).replicas[0], p.set.Stored().Bytes[:context]
	r.next(p.weights, text)
	whole := slices.Clone(r.logits)
	for n := 1; n < context; n++ {
		if !slices.Equal(r.next(p.weights, text[:n]), whole[(n-1)*vocabulary:n*vocabulary]) {
			t.Fatalf("the logits of token %d depend on what follows it", n-1)
		}
	}
}

func TestInitIsThatOfTorchNN(t *testing.T) {
	p := randomProblem(options{Blocks: 1, Heads: 1, Width: 64}, 32, 1)
	for _, parameter := range tensor.Split(p.weights, p.build(1).Parameters()) {
		want := 1 / math.Sqrt(3*64) // the root of the mean square
		switch name := parameter.Name; {
		case strings.Contains(name, "norm") && strings.HasSuffix(name, "bias"):
			want = 0
		case strings.Contains(name, "norm"), name == "token.weight", name == "position.weight":
			want = 1
		case strings.Contains(name, "down"):
			want /= 2
		}
		n := float64(parameter.Len())
		if got := math.Sqrt(vec.SumSquares(tensor.Values[float32](parameter)) / n); math.Abs(got-want) > 3*want/math.Sqrt(n) {
			t.Errorf("%s starts at a size of %v, want %v", parameter.Name, got, want)
		}
	}
}

func TestASteadyStepAllocatesNothing(t *testing.T) {
	p := randomProblem(options{Blocks: 1, Heads: 2, Width: 16}, 33, 20)
	for _, shards := range [][][]int{shardsOf(1, 1), shardsOf(10, 10)} {
		m, sum, losses := p.build(1), slices.Clone(p.weights), make([]model.Loss, 2)
		if n := testing.AllocsPerRun(5, func() { p.addTo(sum, losses, m, shards, 2, 1000) }); n != 0 {
			t.Errorf("%v allocations in a step", n)
		}
	}
}

func TestBadOptionsNameTheCure(t *testing.T) {
	text := randomProblem(options{Blocks: 1, Heads: 1, Width: 1}, 1, 1).schema
	for _, c := range []struct {
		options map[string]any
		schema  *data.Schema
		want    string
	}{
		{map[string]any{"heads": 5}, text, "5 heads cannot share a width of 128 equally: use a number that divides it, such as 4"},
		{map[string]any{"blocks": 0}, text, "range"},
		{map[string]any{"layers": 2}, text, "unknown key"},
		{map[string]any{}, &data.Schema{Task: data.Classification, Shape: []int{4}}, "text: corpus.txt"},
		{map[string]any{"width": 4096}, &data.Schema{Task: data.NextToken, Shape: []int{1 << 24}, Vocabulary: vocabulary}, "too large"},
	} {
		c.options["name"] = "gpt"
		o, err := model.Decode(c.options)
		if err == nil {
			_, err = o.Build(model.Env{Schema: c.schema})
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v: got %v, want %q", c.options, err, c.want)
		}
	}
}
