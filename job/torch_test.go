package job

import (
	"errors"
	"testing"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/model/torch"
	"github.com/lockstep/lockstep/tensor"
)

func TestATorchFileIsSealedByItsContentAndRunsOnlyIfAllowed(t *testing.T) {
	f := newFolder(t)
	withFile := func(content string) *Spec {
		path := f.write("model.py", content)
		spec := f.seal()
		spec.Model = must(Load(f.write("job.yaml", sample), []string{"model={name: torch, file: " + path + "}"})).keys.Model
		return must(Unmarshal(spec.Marshal()))
	}
	old, edited := withFile("a = 1\n"), withFile("a = 2\n")
	if old.Model["file"] != "model.py" || old.Model["source"] != "a = 1\n" || old.RunID() != withFile("a = 1\r\n").RunID() {
		t.Errorf("the sealed model is %v", old.Model)
	}
	f.wantError(edited.Continues(old, 1), "model.file: its content changed...--fresh")
	if _, err := Build(old, f.cache, 1); !errors.Is(err, torch.ErrNotAllowed) {
		t.Errorf("with no interpreter allowed, Build gave %v", err)
	}
}

func TestTiedWeightsAreExportedUnderEveryNameAndReadUnderAny(t *testing.T) {
	aliases := map[string]string{"head": "token"}
	var state tensor.State
	state.Put(tensor.Of("model.token", []float32{7}))
	file, _ := checkpoint.Encode(nil, &state, checkpoint.Info{Weights: "model.", Aliases: aliases})
	exported := must(checkpoint.Weights(must(checkpoint.Export(file))))
	if len(exported) != 2 {
		t.Fatalf("the export has %v", exported)
	}
	head, token := exported[0], exported[1]
	for _, found := range []map[string]tensor.Tensor{{"head": head}, {"token": token}, {"head": head, "token": token}} {
		if err := mergeAliases(found, aliases); err != nil || len(found) != 1 || tensor.Values[float32](found["token"])[0] != 7 {
			t.Errorf("got %v and %v", found, err)
		}
	}
	if mergeAliases(map[string]tensor.Tensor{"head": tensor.Of("head", []float32{8}), "token": token}, aliases) == nil {
		t.Error("untied weights were taken for a tied model")
	}
}
