//go:build peers

package e2e

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

// These need what bench/peers/env.sh installs: PyTorch and Fashion-MNIST.
var python = flag.String("python", "python3", "a Python that has torch and safetensors")

var mlp = example("../bench/jobs/mlp.yaml")

func TestPeersPyTorchAgreesAfter20StepsAndLoadsTheExport(t *testing.T) {
	sh := newShell(t).with("PYTHONDONTWRITEBYTECODE=1")
	script, err := filepath.Abs("testdata/pytorch_check.py")
	harness.Check(t, err)
	sh.start(*python, script, "init", "init.safetensors").Exits(0)
	sh.coord("run", mlp, "--dir", "d", "--workers", 3,
		sets("model.init="+sh.path("init.safetensors"), "data.shuffle=false", "steps=20", "optimizer={name: sgd, lr: 0.05, momentum: 0.9}"))
	t.Log(sh.start(*python, script, "compare", "d/model.safetensors").Exits(0).Stdout())
}

func TestPeersFashionMNISTReachesPyTorchsAccuracy(t *testing.T) {
	if accuracy := newShell(t).train(mlp).Eval["accuracy"]; accuracy < 0.88 {
		t.Errorf("accuracy is %v", accuracy)
	}
}
