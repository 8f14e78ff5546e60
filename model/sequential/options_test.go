package sequential

import (
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/internal/conform"
)

func TestErrorsNameThePlaceTheCauseAndTheCure(t *testing.T) {
	for _, c := range []struct{ model, path, text string }{
		{"{}", "layers", "no layers"},
		{"layers: [flatten, rleu]", "layers[1]", `did you mean "relu"`},
		{"layers: [flatten, 10]", "layers[1]", "must be a layer"},
		{"layers: [{dense: 4, relu: null}]", "layers[0]", "a dash of its own"},
		{"layers: [{relu: 3}]", "layers[0].relu", "takes no options"},
		{"layers: [flatten, dense]", "layers[1]", "`dense: 256`"},
		{"layers: [flatten, {Dense: 0}]", "layers[1].Dense", "from 1 to 16777216, not 0"},
		{"layers: [flatten, {dense: -3}]", "layers[1].dense", "not -3"},
		{"layers: [flatten, {dense: 2.5}]", "layers[1].dense", "whole number"},
		{"layers: [flatten, {dense: 9223372036854775807}]", "layers[1].dense", "from 1 to"},
		{"layers: [flatten, {dense: 16777216}, {dense: 16777216}]", "layers[2]", "narrower"},
		{"layers: [relu, {dense: 10}]", "layers[1]", "[784], but its input has the shape [1 28 28]: add `flatten`"},
		{"layers: [flatten, relu]", "layers", "no layer has weights"},
		{"layers: [flatten, {dense: 9}, relu]", "layers[2]", "[9], but cross_entropy needs [10], one output for each class in the data: end the list with `dense: 10`"},
		{"layers: [flatten, {dense: 1}]", "layers[1]", "`loss: mse`"},
		{"{layers: [flatten, {dense: 11}], loss: mse}", "layers[1]", "for each target"},
		{"{layers: [flatten, {dense: 10}], loss: crossentropy}", "loss", `did you mean "cross_entropy"`},
		{"layers: [" + strings.Repeat("relu, ", maxLayers) + "relu]", "layers", "limit is 4096"},
	} {
		options, err := model.Decode(parse(c.model))
		if err == nil {
			_, err = options.Build(model.Env{Schema: schemaFor(options.Task(), []int{1, 28, 28}, 10)})
		}
		located, ok := errors.AsType[*option.Error](err)
		if !ok || located.Path.String() != c.path || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%.80s: got %v, want %s: ...%s...", c.model, err, c.path, c.text)
		}
	}
}

func TestSpellingsHaveOneCanonicalForm(t *testing.T) {
	want := map[string]any{"name": "sequential", "loss": "cross_entropy", "layers": []any{"flatten", map[string]any{"dense": int64(8)}, "relu"}}
	for _, options := range []map[string]any{
		want,
		parse("layers: [Flatten, {DENSE: 8.0}, ReLU]"),
		parse("{layers: [{flatten: {}}, {dense: 8}, {relu: null}], loss: Cross_Entropy}"),
	} {
		if got := must(model.Canonical(options)); !reflect.DeepEqual(got, want) {
			t.Errorf("%v became %v", options, got)
		}
	}
}

func allocated(work func()) int64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int64(after.TotalAlloc - before.TotalAlloc)
}

func TestBuildAllocatesNothingLarge(t *testing.T) {
	options := must(model.Decode(parse("layers: [{dense: 1000000}, relu, {dense: 10}]")))
	env := model.Env{Schema: schemaFor(options.Task(), []int{1000}, 10), Threads: 8}
	if bytes := allocated(func() { must(options.Build(env)) }); bytes > 1<<20 {
		t.Errorf("Build took %d bytes", bytes)
	}
}

func TestScratchForetellsMemoryAndLongShardsAddNone(t *testing.T) {
	p := randomProblem("layers: [{dense: 1024}, relu, {dense: 32}, relu, {dense: 10}]", []int{30}, 10, 2400)
	for _, rows := range []int{64, 600} {
		m, shards := p.build(1), conform.Shards(rows, rows, rows, rows)
		used := allocated(func() { must(m.Gradient(p.weights, model.Batch{Set: p.set, Shards: shards}, make([]model.Loss, 4))) })
		if told := m.Scratch(4, rows); used > told*5/4 || used < told/2 {
			t.Errorf("shards of %d rows took %d bytes, and Scratch said %d", rows, used, told)
		}
	}
	if m := p.build(1); m.Scratch(4, 60_000) != m.Scratch(4, 600) {
		t.Error("memory grows with a long shard's rows")
	}
}
