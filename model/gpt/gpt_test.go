package gpt

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// The sizes fill vectors and bands, or leave them ragged.
func TestConforms(t *testing.T) {
	for _, c := range [][3]int{{2, 32, 32}, {3, 15, 37}, {1, 20, 16}, {4, 8, 1}} {
		t.Run(fmt.Sprint("heads, width and context ", c), func(t *testing.T) {
			p := randomProblem(options{Blocks: 2, Heads: c[0], Width: c[1]}, c[2], 3)
			build := func(threads int) (model.Model, error) { return p.build(threads), nil }
			conform.Checks.Run(t, conform.Subject{Build: build, Weights: p.weights, Batches: []model.Batch{p.batch(1, 0, 2)}, Small: p.batch(2)})
		})
	}
}

func TestSlicingChangesNoBit(t *testing.T) {
	for _, c := range [][3]int{{2, 32, 16}, {3, 15, 21}} {
		p := randomProblem(options{Blocks: 2, Heads: c[0], Width: c[1]}, c[2], 7)
		var built []*transformer
		// The first model, to which the others are held, is an ordinary one.
		build := func(threads int) (model.Model, error) {
			m := p.build(threads)
			if n := len(built); n%3 == 2 {
				m.weightBytes = math.MaxInt32 // as in a model so large that it stores no gradients
			} else if n > 0 {
				m.sliceRows = n
			}
			built = append(built, m)
			return m, nil
		}
		if err := conform.SameBitsOnAnyRing.On(conform.Subject{Build: build, Weights: p.weights, Batches: []model.Batch{p.batch(1, 0, 5, 1)}}); err != nil {
			t.Errorf("heads, width and context %v: %v", c, err)
		}
		if built[1].stored == nil || built[2].stored != nil {
			t.Error("the shards were not tried both in slices and in one pass")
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
	for _, batch := range []model.Batch{p.batch(1, 1), p.batch(10, 10)} {
		m, sum, losses := p.build(1), slices.Clone(p.weights), make([]model.Loss, 2)
		if n := testing.AllocsPerRun(5, func() { p.step(m, batch, sum, losses) }); n != 0 {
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
