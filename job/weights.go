package job

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// sealWeights puts the weights in a file into the cache, and nothing else of it,
// so that their id is the same whether they came as a checkpoint or as a model.
func sealWeights(cache *data.Cache, path string, parameters []tensor.Info) (id string, err error) {
	weights, err := readWeights(path, parameters)
	if err != nil {
		return "", err
	}
	return cache.Add(bytes.NewReader(safetensors.Append(nil, weights, nil)))
}

// readWeights returns a file's weights in the order of parameters, which they must match exactly.
func readWeights(path string, parameters []tensor.Info) ([]tensor.Tensor, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the weights: %w", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file: name one checkpoint, or a model.safetensors", path)
	case info.Size() > memoryLimit():
		return nil, fmt.Errorf("%s has %s, more than this machine's memory: name the exported model, which holds only the weights", path, size(info.Size()))
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the weights: %w", err)
	}
	found, err := checkpoint.Weights(content)
	if err == nil {
		found, err = matchWeights(found, parameters)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return found, nil
}

func matchWeights(found []tensor.Tensor, parameters []tensor.Info) ([]tensor.Tensor, error) {
	const cure = "names and shapes must match exactly, so give the job the layers that these weights were saved from"
	unused := make(map[string]tensor.Tensor, len(found))
	var names []string
	for _, t := range found {
		unused[t.Name], names = t, append(names, t.Name)
	}
	ordered := make([]tensor.Tensor, len(parameters))
	for i, want := range parameters {
		t, ok := unused[want.Name]
		switch {
		case !ok:
			return nil, fmt.Errorf("the model has the tensor %q of shape %v, and the file does not (it has %s): %s", want.Name, want.Shape, firstFew(names), cure)
		case !slices.Equal(t.Shape, want.Shape):
			return nil, fmt.Errorf("the tensor %q has shape %v in the file and %v in the model: %s", want.Name, t.Shape, want.Shape, cure)
		case t.Type != want.Type:
			return nil, fmt.Errorf("the tensor %q holds %s, and the model needs %s: save it as float32", want.Name, t.Type, want.Type)
		case !vec.AllFinite(tensor.Values[float32](t)):
			return nil, fmt.Errorf("the tensor %q holds a NaN or an infinity: use weights from before training diverged", want.Name)
		}
		ordered[i] = t
		delete(unused, want.Name)
	}
	for _, t := range found {
		if _, extra := unused[t.Name]; extra {
			return nil, fmt.Errorf("the file has the tensor %.100q of shape %v, and the model does not: %s", t.Name, t.Shape, cure)
		}
	}
	return ordered, nil
}
