package sequential

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
	"github.com/lockstep/lockstep/tensor"
)

func TestImageLayersSayWhyTheyDoNotFit(t *testing.T) {
	for _, c := range []struct{ layers, path, text string }{
		{"conv", "layers[0]", "needs `channels` and `kernel`"},
		{"{conv: 32}", "layers[0].conv", "channels, kernel, stride, padding, bias"},
		{"{conv: {channels: 4, kernal: 3}}", "layers[0].conv.kernal", `did you mean "kernel"`},
		{"{conv: {channels: 4, kernel: 3, stride: 0}}", "layers[0].conv.stride", "0"},
		{"{conv: {channels: 4, kernel: 3, padding: 3}}", "layers[0].conv.padding", "use 1"},
		{"flatten, {conv: {channels: 4, kernel: 3}}", "layers[1]", "conv takes images of shape [channels height width], but its input has the shape [784]"},
		{"{conv: {channels: 4, kernel: 31, padding: 1}}", "layers[0]", "at least [1 29 29], but its input has the shape [1 28 28]"},
		{"{conv: {channels: 65536, kernel: 1}}, {conv: {channels: 65536, kernel: 1}}", "layers[1]", "fewer channels"},
		{"max_pool", "layers[0]", "`max_pool: 2`"},
		{"{max_pool: 4}, {avg_pool: 8}", "layers[1]", "`avg_pool: 8` takes images of at least [1 8 8], but its input has the shape [1 7 7]: write `avg_pool: 7`"},
		{"{dropout: 40}", "layers[0].dropout", "`dropout: 0.4`"},
		{"{dropout: 1}", "layers[0].dropout", "less than 1"},
		{"group_norm", "layers[0]", "`group_norm: 8`"},
		{"{conv: {channels: 6, kernel: 1}}, {group_norm: 4}", "layers[1]", "[8 28 28], but its input has the shape [6 28 28]"},
		{"{avg_pool: 28}, instance_norm", "layers[1]", "[1 2 2], but its input has the shape [1 1 1]"},
		{"flatten, switchable_norm", "layers[1]", "switchable_norm takes images"},
	} {
		options, err := model.Decode(parse("layers: [" + c.layers + "]"))
		if err == nil {
			_, err = options.Build(model.Env{Schema: schemaFor(options.Task(), []int{1, 28, 28}, 10)})
		}
		located, ok := errors.AsType[*option.Error](err)
		if !ok || located.Path.String() != c.path || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s: got %v, want %s: ...%s...", c.layers, err, c.path, c.text)
		}
	}
}

// These layers are wide enough to skip zeros, and for threads to divide a shard's channels.
func TestSameBitsInALargerConvolutionalNetwork(t *testing.T) {
	p := randomProblem(`layers: [{conv: {channels: 32, kernel: 3, padding: 1}}, relu, {max_pool: 2},
  {residual: [{conv: {channels: 32, kernel: 3, padding: 1}}, relu, dropout]},
  {conv: {channels: 40, kernel: 3, stride: 2, padding: 1}}, switchable_norm, flatten, {dense: 3}]`, []int{3, 9, 10}, 3, 12)
	wantSameBitsEverywhere(t, p, conform.Shards(4, 0, 1, 2))
}

func TestAConvolutionGivesTheSameGradientWithAndWithoutTheLayersThatItAbsorbs(t *testing.T) {
	const conv, rest = "{conv: {channels: 17, kernel: 3}}", "relu, {max_pool: 2}, flatten, {dense: 3}]"
	fused := randomProblem("layers: ["+conv+", "+rest, []int{2, 9, 8}, 3, 9)
	apart := randomProblem("layers: ["+conv+", {dropout: 0}, "+rest, []int{2, 9, 8}, 3, 9)
	apart.weights = fused.weights
	if a, b := fused.build(1).Scratch(1, 9), apart.build(1).Scratch(1, 9); 2*a > b {
		t.Errorf("absorbing the layers takes the memory from %d only to %d", b, a)
	}
	got, _ := fused.mean(conform.Shards(9))
	want, _ := apart.mean(conform.Shards(9))
	wantClose(t, "the gradient", got, want, 1e-6)
}

func TestAugmentationChangesTrainingAndNotEvaluation(t *testing.T) {
	p := randomProblem("layers: [flatten, {dense: 3}]", []int{1, 4, 4}, 3, 20)
	losses := func() (training, evaluation float64) {
		m, rows := p.build(1), conform.Shards(20)
		_, trained := p.sum(m, rows, 1, 100)
		return trained[0].Sum, must(m.Evaluate(p.weights, p.set, rows[0], make([]float32, 60))).Sum
	}
	plain, _ := losses()
	p.schema.Augment = &data.Augment{Flip: true}
	if training, evaluation := losses(); training == plain || evaluation != plain {
		t.Errorf("the loss of %v became %v in training and %v in evaluation", plain, training, evaluation)
	}
}

func TestDropoutDrawsAFairMaskForEachSeedStepRowAndLayer(t *testing.T) {
	const width, rate = 20000, 0.3
	// With inputs of one, the gradient of the dense layer's weights is the mask, times its bias's gradient.
	mask := func(layers string, seed uint64, step int64, row int) (kept []bool) {
		p := randomProblem("{layers: ["+layers+", {dense: 1}], loss: mse}", []int{width}, 1, 2)
		set := newSet(p.schema, slices.Repeat([]float32{1}, 2*width), []float32{9, 9})
		m, gradient := must(p.options.Build(model.Env{Schema: p.schema, Seed: seed, Threads: 1})), make([]float32, width+1)
		conform.Fold(must(m.Gradient(p.weights, model.Batch{Set: set, Step: step, Shards: [][]int{{row}}}, make([]model.Loss, 1))), gradient, width, 1, true)
		for _, x := range gradient[:width] {
			if kept = append(kept, x != 0); x != 0 {
				wantClose(t, "the scale", []float64{float64(x / gradient[width])}, []float64{1 / (1 - rate)}, 1e-6)
			}
		}
		return kept
	}
	const layers = "{dropout: 0.3}"
	first := mask(layers, 1, 0, 0)
	for name, c := range map[string]struct {
		other []bool
		both  float64 // the share that is dropped in both masks
	}{
		"itself":          {mask(layers, 1, 0, 0), rate},
		"another seed":    {mask(layers, 2, 0, 0), rate * rate},
		"another step":    {mask(layers, 1, 1, 0), rate * rate},
		"another row":     {mask(layers, 1, 0, 1), rate * rate},
		"another layer":   {mask("flatten, "+layers, 1, 0, 0), rate * rate},
		"itself, shifted": {slices.Concat(first[1:], first[:1]), rate * rate},
	} {
		both := 0.0
		for i := range first {
			if !first[i] && !c.other[i] {
				both++
			}
		}
		wantClose(t, "the share dropped both in the mask and in "+name, []float64{both / width}, []float64{c.both}, 4*math.Sqrt(c.both/width))
	}
}

func batchNormProblem() problem {
	return randomProblem("layers: [batch_norm, {dense: 3}]", []int{5}, 3, 700)
}

func TestRunningStatisticsAreThoseOfTheWholeBatch(t *testing.T) {
	p := batchNormProblem()
	want := p.tracked(conform.Shards(8))
	for _, sizes := range [][]int{{3, 0, 1, 4}, {1, 1, 1, 1, 1, 1, 1, 1}} {
		for i, got := range p.tracked(conform.Shards(sizes...))[:2] {
			wantTensor(t, got, want[i], 1e-6)
		}
	}
	// One value has a mean, but no variance.
	lone := p.tracked(conform.Shards(1))
	if mean := tensor.Values[float32](lone[0]); slices.Max(mean) == slices.Min(mean) {
		t.Errorf("the running mean stayed at %v", mean)
	}
	wantBits(t, "the running variance", tensor.Values[float32](lone[1]), []float32{1, 1, 1, 1, 1})
}

func TestAShardOfOneValueIsNormalizedAsInEvaluation(t *testing.T) {
	p := batchNormProblem()
	p.buffers = p.tracked(conform.Shards(8))
	_, losses := p.sum(p.build(1), conform.Shards(1), 1, 100)
	if want := must(p.build(1).Evaluate(p.weights, p.set, []int{0}, make([]float32, 3))); losses[0] != want {
		t.Errorf("the loss is %v, want %v", losses[0], want)
	}
}

// In slices, each would be normalized by other rows once the order is changed.
func TestALongShardIsNormalizedAsAWhole(t *testing.T) {
	p, rows := batchNormProblem(), conform.Shards(2*longShard+9)
	want, _ := p.mean(rows)
	slices.Reverse(rows[0])
	got, _ := p.mean(rows)
	wantClose(t, "the gradient", got, want, 1e-5)
}
