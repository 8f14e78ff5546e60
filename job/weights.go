package job

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// sealWeights puts the weights in a file into the cache, and nothing else of it,
// so that their id is the same whether they came as a checkpoint or as a model.
func sealWeights(cache *data.Cache, path string, m model.Model) (id string, err error) {
	weights, err := readWeights(path, m)
	if err != nil {
		return "", err
	}
	if err := useBuffers(m, install(m, make([]float32, tensor.TotalLen(m.Parameters())), weights)); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return cache.Add(bytes.NewReader(safetensors.Append(nil, weights, nil)))
}

// readWeights returns a file's tensors in the order of matchWeights.
func readWeights(path string, m model.Model) ([]tensor.Tensor, error) {
	content, err := readWhole(path)
	if err != nil {
		return nil, err
	}
	found, err := checkpoint.Weights(content)
	if err == nil {
		found, err = matchWeights(found, m)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return found, nil
}

// readWhole reads a checkpoint or a model, if it can be one.
func readWhole(path string) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read the model: %w", err)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a file: name one checkpoint, or a model.safetensors", path)
	case info.Size() > memoryLimit():
		return nil, fmt.Errorf("%s has %s, more than this machine's memory: name the exported model, which holds only the weights", path, size(info.Size()))
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the weights: %w", err)
	}
	return content, nil
}

// matchWeights returns the model's parameters and then its exported buffers, which found must match exactly.
func matchWeights(found []tensor.Tensor, m model.Model) ([]tensor.Tensor, error) {
	var wanted []model.Buffer
	for _, info := range m.Parameters() {
		wanted = append(wanted, model.Buffer{Info: info})
	}
	parameters := len(wanted)
	wanted = slices.DeleteFunc(append(wanted, model.Buffers(m)...), func(b model.Buffer) bool { return b.Private })

	const cure = "names and shapes must match exactly, so give the job the layers that these weights were saved from"
	unused := make(map[string]tensor.Tensor, len(found))
	var names []string
	for _, t := range found {
		unused[t.Name], names = t, append(names, t.Name)
	}
	ordered := make([]tensor.Tensor, len(wanted))
	for i, want := range wanted {
		t, ok := unused[want.Name]
		switch {
		case !ok:
			return nil, fmt.Errorf("the model has the tensor %q of shape %v, and the file does not (it has %s): %s", want.Name, want.Shape, firstFew(names), cure)
		case t.Type != want.Type:
			return nil, fmt.Errorf("the tensor %q holds %s, and the model needs %s: in PyTorch, save model.float().state_dict()", want.Name, t.Type, want.Type)
		case !want.Fits(t.Info):
			return nil, fmt.Errorf("the tensor %q has shape %v in the file and %v in the model: %s", want.Name, t.Shape, want.Shape, cure)
		case i < parameters && !vec.AllFinite(tensor.Values[float32](t)) || t.HasNaN():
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

// install copies the parameters among the matched tensors into weights, and returns the
// model's buffers: copies of the matched ones, and otherwise those of step 0. Matched may be nil.
func install(m model.Model, weights []float32, matched []tensor.Tensor) (buffers []tensor.Tensor) {
	for ; len(weights) > 0 && len(matched) > 0; matched = matched[1:] {
		weights = weights[copy(weights, tensor.Values[float32](matched[0])):]
	}
	buffered, ok := m.(model.Buffered)
	if !ok {
		return nil
	}
	declared := buffered.Buffers()
	for _, buffer := range declared {
		buffers = append(buffers, tensor.New(buffer.Info))
	}
	buffered.InitBuffers(buffers)
	for i, buffer := range declared {
		if len(matched) > 0 && !buffer.Private {
			buffers[i], matched = matched[0].Clone(), matched[1:]
		}
	}
	return buffers
}

func useBuffers(m model.Model, buffers []tensor.Tensor) error {
	if buffered, ok := m.(model.Buffered); ok {
		return buffered.UseBuffers(buffers)
	}
	return nil
}
