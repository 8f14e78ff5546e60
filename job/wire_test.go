package job

import "testing"

func TestTheDefaultWireIsInNoRunID(t *testing.T) {
	spec := &Spec{Numerics: 1, Settings: defaultSettings(), Data: "rows"}
	withKey := spec.RunID()
	if spec.Wire = ""; spec.RunID() != withKey {
		t.Error("a run saved without the key has another id")
	}
}

func TestBF16IsRefusedWhereItMakesNoSense(t *testing.T) {
	f := newFolder(t)
	for want, sets := range map[string][]string{
		"wire: boost trains itself...remove wire":                  {"model={name: boost}", "optimizer=null", "batch=null"},
		"wire: lbfgs needs true gradients for its line search":     {"optimizer=lbfgs", "batch=full"},
		"wire: newton_cg needs true gradients for its line search": {"optimizer=newton_cg", "batch=full"},
	} {
		f.seal(append(sets, "wire=float32")...)
		_, err := f.try(sample, append(sets, "wire=bf16")...)
		f.wantError(err, "--set wire=bf16: "+want)
	}
	_, err := f.try(sample, "wire=fp16")
	f.wantError(err, "--set wire=fp16: wire: ...bf16")
}
