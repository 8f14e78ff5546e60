package train

import (
	"os"
	"strconv"
	"testing"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

// The weights come from testdata/pytorch/write.py. The 20 steps move them by tenths.
func TestFollowsPyTorch(t *testing.T) {
	for name, sets := range map[string][]string{
		"adam":     {"optimizer={name: adam, lr: 0.01}"},
		"momentum": {"optimizer={name: sgd, lr: 0.1, momentum: 0.9, weight_decay: 0.01}"},
		"mse":      {"optimizer={name: sgd, lr: 0.05, momentum: 0.9, nesterov: true}", "data.train.labels=amounts.idx", "model.loss=mse", "model.layers.5.dense=2"},
	} {
		t.Run(name, func(t *testing.T) {
			w := seal(t, "testdata/pytorch/job.yaml", append(sets, "model.init="+name+".before.safetensors")...).finish(2)
			after := must(os.ReadFile("testdata/pytorch/" + name + ".after.safetensors"))
			got, want := must(checkpoint.Weights(w.snapshot())), must(checkpoint.Weights(after))
			if len(got) != 6 || len(want) != 6 {
				t.Fatalf("%d tensors, and PyTorch has %d", len(got), len(want))
			}
			for i := range want {
				wantClose(t, want[i].Name, tensor.Values[float32](got[i]), tensor.Values[float32](want[i]), 2e-6)
			}
			_, metadata, _ := safetensors.Parse(after)
			wantClose(t, "loss", []float32{float32(w.outcome.Loss)}, []float32{float32(must(strconv.ParseFloat(metadata["loss"], 64)))}, 2e-6)
		})
	}
}
