package checkpoint

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

// Export turns a checkpoint into a model file: the model's tensors under the
// names that PyTorch gives them, with the job and schema that say how to use them.
func Export(b []byte) ([]byte, error) {
	state, info, err := Decode(b)
	if err != nil {
		return nil, err
	}
	model, err := modelOf(state, info.Weights)
	if err != nil {
		return nil, err
	}
	for alias, name := range info.Aliases {
		if t, ok := model.Get(name); ok {
			t.Name = alias
			model.Put(t)
		}
	}
	info.Weights = ""
	return encode(nil, kindModel, model, model.Digest(), info), nil
}

// Weights returns the model's tensors, in order of name, from a checkpoint,
// an exported model or a safetensors file written by PyTorch. They are views into b.
func Weights(b []byte) ([]tensor.Tensor, error) {
	f, err := decode(b)
	if wrong, ok := errors.AsType[*safetensors.TypeError](err); ok && wrong.Type == "BOOL" {
		return nil, fmt.Errorf("tensor %q holds BOOL, which Lockstep keeps as bytes: in PyTorch, save it .to(torch.uint8)", wrong.Name)
	} else if ok {
		return nil, fmt.Errorf("tensor %q holds %.16s, but weights must be float32: in PyTorch, save model.float().state_dict()", wrong.Name, wrong.Type)
	}
	if errors.Is(err, safetensors.ErrFormat) {
		return nil, fmt.Errorf("%w: if torch.save wrote it, convert it with safetensors.torch.save_file(torch.load(PATH), \"weights.safetensors\")", err)
	}
	if err != nil {
		return nil, err
	}
	model, err := modelOf(f.state, f.info.Weights)
	if err != nil {
		return nil, err
	}
	return model.Tensors(), nil
}

// DecodeModel checks an exported model or a checkpoint, and returns the model's tensors, which are views into b.
func DecodeModel(b []byte) ([]tensor.Tensor, Info, error) {
	f, err := decode(b)
	if _, otherType := errors.AsType[*safetensors.TypeError](err); otherType || err == nil && f.kind == "" {
		return nil, Info{}, errors.New("another program wrote this safetensors file, so it does not say what model its weights belong to: " +
			"use the model.safetensors of a run, or give these weights to a job as model.init")
	}
	if _, _, broken := safetensors.Parse(b); broken != nil {
		return nil, Info{}, fmt.Errorf("%w: name the model.safetensors that a run left, or copy it again", broken)
	}
	if err != nil {
		return nil, Info{}, err
	}
	model, err := modelOf(f.state, f.info.Weights)
	if err != nil {
		return nil, Info{}, err
	}
	return model.Tensors(), f.info, nil
}

// modelOf returns the tensors whose names have the prefix, without it.
func modelOf(state *tensor.State, prefix string) (*tensor.State, error) {
	model := &tensor.State{Step: state.Step}
	for _, t := range state.Tensors() {
		if name, ok := strings.CutPrefix(t.Name, prefix); ok {
			t.Name = name
			model.Put(t)
		}
	}
	if len(model.Tensors()) == 0 {
		return nil, fmt.Errorf("the file holds no weights (no tensor is named %s*)", prefix)
	}
	return model, nil
}
