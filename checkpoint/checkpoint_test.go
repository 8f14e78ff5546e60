package checkpoint

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func testdata(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

var sampleWeights = []tensor.Tensor{tensor.Of("0.bias", []float32{3}), tensor.Of("0.weight", []float32{1, 2}, 1, 2)}

func sample(dst []byte) ([]byte, Info) {
	state := &tensor.State{Step: 42}
	for _, t := range sampleWeights {
		t.Name = "best." + t.Name
		state.Put(t)
	}
	state.Put(tensor.Of("model.0.bias", []float32{9}))
	state.Put(tensor.Of("optimizer.count", []int64{5}))
	return Encode(dst, state, Info{RunID: "run", Job: []byte(`{"name":"<é>"}`), Schema: []byte(`{}`), Weights: "best."})
}

// testdata/generate.py loads the same two files in PyTorch.
func TestFilesKeepTheirBytes(t *testing.T) {
	file, _ := sample(bytes.Repeat([]byte{1}, 4096))
	for name, got := range map[string][]byte{"checkpoint-v1.safetensors": file, "model-v1.safetensors": must(Export(file))} {
		if !bytes.Equal(got, testdata(name)) {
			t.Errorf("%s is now %q", name, got)
		}
	}
}

func TestRoundTrip(t *testing.T) {
	file, want := sample(nil)
	state, got, err := Decode(file)
	if err != nil || !reflect.DeepEqual(got, want) || state.Step != 42 || state.Digest() != want.Digest {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	if again, _ := sample(file); &again[0] != &file[0] {
		t.Error("the buffer was not reused")
	}
}

func TestEveryCutAndFlippedBitIsNoticed(t *testing.T) {
	for _, name := range []string{"checkpoint-v1.safetensors", "model-v1.safetensors"} {
		file := testdata(name)
		for i := range file {
			if _, err := Weights(file[:i]); err == nil {
				t.Errorf("%s: read its first %d bytes", name, i)
			}
			for bit := range 8 {
				file[i] ^= 1 << bit
				if _, err := Weights(file); err == nil {
					t.Errorf("%s: missed bit %d of byte %d", name, bit, i)
				}
				file[i] ^= 1 << bit
			}
		}
	}
}

func TestDecodeRefusals(t *testing.T) {
	for want, file := range map[string][]byte{
		"upgrade Lockstep":          bytes.Replace(testdata("checkpoint-v1.safetensors"), []byte(`version":"1"`), []byte(`version":"2"`), 1),
		"checksum":                  bytes.Replace(testdata("checkpoint-v1.safetensors"), []byte(`"run"`), []byte(`"fun"`), 1),
		"an exported model":         testdata("model-v1.safetensors"),
		"not a Lockstep checkpoint": testdata("torch.safetensors"),
	} {
		_, _, err := Decode(file)
		wantError(t, err, want)
	}
}

func TestWeights(t *testing.T) {
	for _, name := range []string{"checkpoint-v1.safetensors", "model-v1.safetensors", "torch.safetensors"} {
		if got, err := Weights(testdata(name)); !reflect.DeepEqual(got, sampleWeights) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	for want, file := range map[string][]byte{
		"holds F16, but weights must be float32": testdata("half.safetensors"),
		"safetensors.torch.save_file":            testdata("torch.pt"),
		"no weights":                             safetensors.Append(nil, nil, nil),
	} {
		_, err := Weights(file)
		wantError(t, err, want)
	}
}

func TestKeysSortByStep(t *testing.T) {
	keys := []string{Key(9, "ff"), Key(10, "00"), Key(100_000_000_000, "aa")}
	if step, digest, ok := ParseKey("job/" + keys[0]); !slices.IsSorted(keys) || step != 9 || digest != "ff" || !ok {
		t.Errorf("%v: the first has step %d, digest %q", keys, step, digest)
	}
	for _, key := range []string{"model.safetensors", keys[0] + ".partial", "step-9999999999999999999-ff.safetensors"} {
		if _, _, ok := ParseKey(key); ok {
			t.Errorf("%s is taken for a checkpoint", key)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(testdata("checkpoint-v1.safetensors"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if state, info, err := Decode(file); err == nil && state.Digest() != info.Digest {
			t.Fatalf("accepted a state that does not have its digest: %+v", info)
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	state := new(tensor.State)
	state.Put(tensor.Of("model.w", make([]float32, 1<<22)))
	b.SetBytes(4 << 22)
	var file []byte
	for b.Loop() {
		file, _ = Encode(file, state, Info{})
	}
}
