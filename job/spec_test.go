package job

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

func TestRunIDCoversExactlyWhatAffectsTheBits(t *testing.T) {
	f := newFolder(t)
	f.write("moved.csv", rows())
	f.write("more.csv", rows()+"1,red,cat\n")
	seen := map[string]string{}
	for _, alike := range [][]string{
		{"seed=1", "name=other", "workers.max=2", "checkpoint.every=5", "epochs=9", "steps=2", "optimizer.eps=1e-8", "data.train.table=moved.csv", "nonfinite=fail", "wire=float32"},
		{"batch=full", "batch=30", "batch=999", "batch=full data.shuffle=false"},
		{"schedule=cosine", "schedule=cosine epochs=null steps=24"},
		{"schedule=cosine epochs=4"},
		{"schedule.name=constant schedule.warmup=5", "schedule.name=constant schedule.warmup=5 epochs=4"},
		{"seed=2"}, {"batch=5"}, {"shards=4"}, {"data.shuffle=false"}, {"data.split_seed=5"}, {"data.train.table=more.csv"},
		{"model.layers.1=tanh"}, {"optimizer.lr=0.02"}, {"optimizer.name=sgd"}, {"clip.norm=1"}, {"penalty.l2=0.1"},
		{"nonfinite=skip"}, {"early_stop.patience=1"}, {"wire=bf16"},
	} {
		want := f.seal(strings.Fields(alike[0])...).RunID()
		for _, sets := range alike {
			if got := must(Unmarshal(f.seal(strings.Fields(sets)...).Marshal())).RunID(); got != want {
				t.Errorf("%q has another run id than %q", sets, alike[0])
			}
		}
		if other, ok := seen[want]; ok {
			t.Errorf("%q has the run id of %q", alike[0], other)
		}
		seen[want] = alike[0]
	}
}

func TestASpecHoldsNoPathsAndSurvivesTheWire(t *testing.T) {
	f := newFolder(t)
	f.write("w.safetensors", string(safetensors.Append(nil, weights(), nil)))
	sent := f.seal("model.init=w.safetensors", "seed=18446744073709551615", "early_stop.min_delta=0.5", "clip.value=1", "no_decay=['*.bias']").Marshal()
	if again := must(Unmarshal(sent)).Marshal(); !bytes.Equal(again, sent) {
		t.Errorf("sent %s\n got %s", sent, again)
	}
	if regexp.MustCompile(`/|\.csv|safetensors`).Match(sent) {
		t.Errorf("there is a path in %s", sent)
	}
}

func TestUnmarshalRefusesABadSpec(t *testing.T) {
	f := newFolder(t)
	spec := f.seal()
	for _, c := range [][3]string{
		{`"format":1`, `"format":2`, "format 2"},
		{`"name":"job"`, `"name":"../job"`, "cannot name a job"},
		{`"shards":8`, `"shards":0`, "shards: must be in the range"},
		{`"steps":24`, `"steps":null`, "lacks steps"},
		{`"keep":3`, `"keep":-1`, "checkpoint.keep"},
		{`"lr":0.01`, `"lr":1e999`, "unsupported value"},
		{spec.Data, "../secret", "not a content id"},
		{`"seed":1`, `"seed":` + strings.Repeat(" ", maxSpecBytes) + "1", "the limit"},
		{`"seed":1`, `"seed":`, "invalid character"},
	} {
		_, err := Unmarshal(bytes.Replace(spec.Marshal(), []byte(c[0]), []byte(c[1]), 1))
		f.wantError(err, "cannot read the job's spec..."+c[2])
	}
}

func TestContinues(t *testing.T) {
	f := newFolder(t)
	f.write("w.safetensors", string(safetensors.Append(nil, weights(), nil)))
	old := must(Unmarshal(f.seal().Marshal()))
	for _, set := range []string{"epochs=3", "epochs=50", "steps=20", "workers.min=2"} {
		if err := f.seal(set).Continues(old, 20); err != nil {
			t.Errorf("%s: %v", set, err)
		}
	}
	for set, want := range map[string]string{
		"steps=19":                 "steps: the job has 19 steps, but its run has already done 20",
		"epochs=2":                 "epochs: the job has 16 steps",
		"data.split_seed=3":        "data: the content of the files, or the options",
		"model.init=w.safetensors": "model.init: the initial weights changed",
		"optimizer.name=sgd":       `optimizer.name: the run began with "adam" and the job now has "sgd"`,
	} {
		f.wantError(f.seal(set).Continues(old, 20), "..."+want+"...--fresh")
	}
	f.wantError(must(f.try(edit("0.01", "0.5"))).Continues(old, 20), "job.yaml:13: optimizer.lr: the run began with 0.01 and the job now has 0.5")
	f.wantError(f.seal("schedule=cosine", "epochs=4").Continues(f.seal("schedule=cosine"), 20), "--set epochs=4: epochs: the run began with 24 steps...the schedule")

	older := *old
	older.Numerics--
	f.wantError(f.seal().Continues(&older, 20), "job.yaml: the run began with numerics version")

	f.write("rows.csv", strings.Replace(rows(), "\n1,", "\n2,", 1)) // the same name and size
	f.wantError(f.seal().Continues(old, 20), "job.yaml:2: data: the content of the files")
}

func TestTheCureThatContinuesNamesWorks(t *testing.T) {
	f := newFolder(t)
	for _, set := range []string{
		"seed=9", "batch=full", "batch=7", "data.shuffle=false", "optimizer.betas=[0.9, 0.5]", "clip.norm=1", "early_stop.patience=2", "nonfinite=skip",
		"model.layers.0.dense=9", "model.layers.1=tanh", "model.layers=[{dense: 2}]", "no_decay=['*.bias']", "wire=bf16",
	} {
		for _, pair := range [][2][]string{{nil, {set}}, {{set}, nil}} {
			old, sets := f.seal(pair[0]...), pair[1]
			err := f.seal(sets...).Continues(old, 0)
			cure := regexp.MustCompile(`use --set '(.*)' to resume`).FindStringSubmatch(fmt.Sprint(err))
			if cure == nil {
				t.Fatalf("%v: no cure in %v", pair, err)
			}
			cured, again := f.try(sample, append(sets, cure[1])...)
			if again == nil {
				again = cured.Continues(old, 0)
			}
			if again != nil {
				t.Errorf("%v\nthen %v", err, again)
			}
		}
	}
}

// weights fit the sample, whose rows have 3 inputs.
func weights() []tensor.Tensor {
	next := float32(0)
	of := func(name string, shape ...int) tensor.Tensor {
		values := make([]float32, tensor.Info{Shape: shape}.Len())
		for i := range values {
			values[i], next = next, next+1
		}
		return tensor.Of(name, values, shape...)
	}
	return []tensor.Tensor{of("0.weight", 5, 3), of("0.bias", 5), of("2.weight", 2, 5), of("2.bias", 2)}
}

func (f folder) build(spec *Spec) *Parts {
	parts := must(Build(spec, f.cache, 1))
	f.Cleanup(func() { _ = parts.Close() })
	return parts
}

func TestFromStartsFromACheckpointsWeightsAndIsRemembered(t *testing.T) {
	f := newFolder(t)
	var state tensor.State
	for _, w := range weights() {
		w.Name = "model." + w.Name
		state.Put(w)
	}
	state.Put(tensor.Of("optimizer.m", []float32{1}))
	saved, _ := checkpoint.Encode(nil, &state, checkpoint.Info{Weights: "model."})
	file := must(Load(f.write("job.yaml", sample), nil))
	from := must(file.Seal(t.Context(), f.cache, f.write("checkpoint", string(saved))))

	got := make([]float32, 32)
	f.build(from).Init(got)
	for i, value := range got {
		if value != float32(i) {
			t.Fatalf("the initial weights are %v", got)
		}
	}
	exported := must(file.Seal(t.Context(), f.cache, f.write("model", string(must(checkpoint.Export(saved))))))
	plain := f.seal()
	if exported.RunID() != from.RunID() || plain.RunID() == from.RunID() || !slices.Contains(from.Files(), from.From) {
		t.Errorf("run ids: from a checkpoint %s, from its model %s, from neither %s", from.RunID(), exported.RunID(), plain.RunID())
	}
	f.wantError(from.Continues(plain, 1), "job.yaml: --from: the run did not start from these weights")
	if err := plain.Continues(from, 1); err != nil || plain.RunID() != from.RunID() {
		t.Errorf("without --from, the job does not resume the run: %v", err)
	}
	_, err := file.Seal(t.Context(), f.cache, f.dir)
	f.wantError(err, "--from: ...is not a file")
}

func TestInitialWeightsMustMatchExactly(t *testing.T) {
	f := newFolder(t)
	nan := float32(math.NaN())
	for want, tensors := range map[string][]tensor.Tensor{
		`the model has the tensor "2.bias" of shape [2], and the file does not`: weights()[:3],
		`the file has the tensor "4.bias" of shape [1], and the model does not`: append(weights(), tensor.Of("4.bias", []float32{0})),
		`the tensor "2.bias" has shape [1 2] in the file and [2] in the model`:  append(weights()[:3], tensor.Of("2.bias", []float32{0, 0}, 1, 2)),
		`the tensor "2.bias" holds a NaN`:                                       append(weights()[:3], tensor.Of("2.bias", []float32{0, nan})),
	} {
		f.write("w.safetensors", string(safetensors.Append(nil, tensors, nil)))
		_, err := f.try(edit("  loss:", "  init: w.safetensors\n  loss:"))
		f.wantError(err, "job.yaml:10: model.init: w.safetensors: "+want)
	}
	for _, name := range []string{"rows.csv", "gone"} {
		_, err := f.try(sample, "model.init="+name)
		f.wantError(err, "--set model.init="+name+": model.init: ..."+name)
	}
}

func TestAModelTooLargeIsRefusedBeforeItIsAllocated(t *testing.T) {
	f := newFolder(t)
	defer func(limit func() int64) { memoryLimit = limit }(memoryLimit)
	if limit := memoryLimit(); limit < 1<<26 || limit > 1<<50 {
		t.Errorf("this machine has %d bytes", limit)
	}
	memoryLimit = func() int64 { return 4 << 30 }
	wide := func(width string) string { return edit("dense: 5", "dense: "+width+"\n    - dense: "+width) }

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f.wantError(f.build(must(f.try(wide("30000")))).Fits(1), `job.yaml:8: model.layers[1]: a worker needs about ...GiB...allows 4.0 GiB..."1.weight", of shape [30000 30000]`)
	parts := f.build(must(f.try(wide("6000"))))
	f.wantError(parts.Fits(8), "job.yaml:8: model.layers[1]: each of 8 workers...fewer --workers")
	if err := parts.Fits(1); err != nil {
		t.Error(err)
	}
	for _, width := range []string{"1000000", "4294967296"} {
		_, err := f.try(wide(width))
		f.wantError(err, "job.yaml:...model.layers[")
	}
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 32<<20 {
		t.Errorf("the checks allocated %d bytes", after.TotalAlloc-before.TotalAlloc)
	}
}

func TestDescribe(t *testing.T) {
	f := newFolder(t)
	f.write("rows.csv", rows()+"1,red,\n")
	report := f.build(f.seal()).Describe()
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	all := text.String() + string(must(json.Marshal(report)))
	for _, want := range []string{
		"30 for training, 10 for evaluation", "1 left out", "number, mean", `2 categories: "blue", "red"; `, `"kind": 2 classes: "cat", "dog"`,
		"sequential, 32 parameters", "adam, 24 steps (8 an epoch)", `"train_rows":30`, `"classes":["cat","dog"]`, `"memory_bytes":`,
	} {
		if !strings.Contains(all, want) {
			t.Errorf("no %q in\n%s", want, all)
		}
	}
}

func TestDescribeSpeaksOfColumnsDatesAndPricesAsTheUserDoes(t *testing.T) {
	f := newFolder(t)
	f.write("rows.csv", "sold,color,kind\n2024-03-01,red,150000\n2024-03-05,blue,250000\n")
	var text strings.Builder
	spec := f.seal("data.holdout=null", "model={embeddings: {dim: 5}, layers: [{dense: 1}], loss: mse}")
	if err := f.build(spec).Describe().WriteText(&text); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"2 of the table's columns", "date, mean 2024-03-03, deviation 2 days", "mean 200000, scale 50000"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("no %q in\n%s", want, &text)
		}
	}
}

func TestWeightsFromATableFitOnlyItsColumns(t *testing.T) {
	f := newFolder(t)
	var state tensor.State
	for _, w := range weights() {
		state.Put(w)
	}
	saved, _ := checkpoint.Encode(nil, &state, checkpoint.Info{Schema: must(json.Marshal(f.build(f.seal()).Data.Schema))})
	f.write("old", string(saved))
	f.write("rows.csv", strings.Replace(rows(), "x,color", "X,Color", 1)+"99,red,cat\n")
	f.seal("model.init=old")

	for _, c := range []struct{ old, current, want string }{
		{"x,", "y,", `input 1 was the number "x", and is now the number "y"`},
		{"red", "azure", `column "color" had the categories "blue", "red", and now has "azure", "blue"`},
	} {
		f.write("rows.csv", strings.ReplaceAll(rows(), c.old, c.current))
		_, err := f.try(sample, "model.init=old")
		f.wantError(err, "--set model.init=old: model.init: ...another table..."+c.want)
	}
}
