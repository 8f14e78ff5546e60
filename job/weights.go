package job

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

// sealWeights puts the weights in a file into the cache, and nothing else of it,
// so that their id is the same whether they came as a checkpoint or as a model.
func (p *Parts) sealWeights(cache *data.Cache, path string) (id string, err error) {
	m := p.Model
	weights, err := p.readWeights(path)
	if err != nil {
		return "", err
	}
	if err := useBuffers(m, install(m, make([]float32, tensor.TotalLen(m.Parameters())), weights)); err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return cache.Add(bytes.NewReader(safetensors.Append(nil, weights, nil)))
}

// readWeights returns a file's tensors in the order of matchWeights.
func (p *Parts) readWeights(path string) ([]tensor.Tensor, error) {
	content, err := readWhole(path)
	if err != nil {
		return nil, err
	}
	found, err := checkpoint.Weights(content)
	if err == nil {
		found, err = matchWeights(found, p.Model)
	}
	if err == nil {
		err = sameTable(content, p.Data.Schema)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return found, nil
}

// sameTable refuses weights whose shapes fit, but which learned other columns or categories in the same places.
// A file from another program has no schema, and is taken on trust.
func sameTable(file []byte, now *data.Schema) error {
	_, info, _ := checkpoint.DecodeModel(file) // Weights has passed it, so an error says that another program wrote it
	if len(info.Schema) == 0 {
		return nil
	}
	var was data.Schema
	if err := json.Unmarshal(info.Schema, &was); err != nil {
		return fmt.Errorf("cannot read the model's schema: %w", err)
	}
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("these weights belong to another table: %s; give the job the columns and categories that they learned, or train without them",
			fmt.Sprintf(format, args...))
	}
	switch {
	case len(was.Columns) == 0 || len(now.Columns) == 0 || now.PixelScale != 0:
		return nil
	case was.Task != now.Task:
		return refuse("they are for %s, and the job is for %s", was.Task, now.Task)
	}
	for i, old := range was.Columns[:min(len(was.Columns), len(now.Columns))] {
		switch c := now.Columns[i]; {
		case !strings.EqualFold(old.Name, c.Name) || old.Kind != c.Kind:
			return refuse("input %d was the %s %.60q, and is now the %s %.60q", i+1, old.Kind, old.Name, c.Kind, c.Name)
		case !slices.EqualFunc(old.Categories, c.Categories, strings.EqualFold):
			return refuse("column %.60q had the categories %s, and now has %s", c.Name, firstFew(old.Categories), firstFew(c.Categories))
		}
	}
	return nil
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
	if hosted, ok := m.(model.Hosted); ok {
		if err := mergeAliases(unused, hosted.Aliases()); err != nil {
			return nil, err
		}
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

// mergeAliases leaves each tied tensor under its first name alone. A file may hold it under any of its names.
func mergeAliases(found map[string]tensor.Tensor, aliases map[string]string) error {
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		t, ok := found[alias]
		if !ok {
			continue
		}
		t.Name = aliases[alias]
		if first, ok := found[t.Name]; ok && !bytes.Equal(first.Bytes, t.Bytes) {
			return fmt.Errorf("the model ties %q to %q, and the file has other values for each: untie them, or save weights that were tied", alias, t.Name)
		}
		found[t.Name] = t
		delete(found, alias)
	}
	return nil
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
