// Package job takes a job from its file to the parts that train it.
//
// Load reads and checks a job file. Seal prepares its data and gives a Spec,
// which holds no paths and can be sent anywhere. Build turns a Spec into Parts.
package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
	_ "github.com/lockstep/lockstep/model/boost"
	_ "github.com/lockstep/lockstep/model/gpt"
	_ "github.com/lockstep/lockstep/model/rbm"
	_ "github.com/lockstep/lockstep/model/sequential" // the default model
	"github.com/lockstep/lockstep/model/torch"
	"github.com/lockstep/lockstep/tensor"
)

// File is a job file whose keys have been checked.
type File struct {
	root    *node
	keys    fileKeys
	options model.Options
	init    string // the path in model.init
}

type fileKeys struct {
	Settings
	Data   data.Spec `json:"data"`
	Epochs int64     `json:"epochs" range:"[1,1e9]"`
	Steps  int64     `json:"steps" range:"[1,1e15]"`
}

// Load reads the job file at path, applies each path.to.key=VALUE of sets in
// turn, and checks all that can be checked without the data.
// Its errors, and those of Seal, start with the line or the --set at fault.
func Load(path string, sets []string) (*File, error) {
	root, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return newFile(root, path, sets)
}

func newFile(root *node, path string, sets []string) (*File, error) {
	spellOutNames(root)
	for _, assignment := range sets {
		if err := root.set(assignment); err != nil {
			return nil, err
		}
		spellOutNames(root)
	}
	f := &File{root: root}
	if err := f.decode(path); err != nil {
		return nil, root.locate(err)
	}
	return f, nil
}

// spellOutNames reads `optimizer: sgd` as `optimizer: {name: sgd}`, and keeps a job's name as it was typed.
func spellOutNames(root *node) {
	for _, key := range []string{"model", "optimizer", "schedule"} {
		if value := root.fields[key]; value != nil && value.scalar != nil {
			root.fields[key] = &node{place: value.place, fields: map[string]*node{"name": value}}
		}
	}
	if keys := root.fields["model"]; keys != nil {
		liftModelOptions(keys)
	}
	if name := root.fields["name"]; name != nil && name.scalar != nil {
		name.scalar = name.text
	}
}

// liftModelOptions reads `model: {rbm: {k: 2}}` as `model: {name: rbm, k: 2}`. Keys beside the name win, as --set puts them there.
func liftModelOptions(keys *node) {
	for _, name := range model.Names() {
		if inner := keys.fields[name]; inner != nil && inner.fields != nil && keys.fields["name"] == nil {
			delete(keys.fields, name)
			maps.Copy(inner.fields, keys.fields)
			keys.fields = inner.fields
			keys.fields["name"] = &node{place: inner.place, scalar: name}
		}
	}
}

func (f *File) decode(path string) (err error) {
	keys := &f.keys
	keys.Settings = defaultSettings()
	keys.Name = strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	keys.Data = data.DefaultSpec()
	if err := option.Decode(f.root.plain(), keys); err != nil {
		return err
	}
	keys.Workers.Max = cmp.Or(keys.Workers.Max, keys.Shards)
	if err := keys.check(); err != nil {
		return err
	}
	if keys.Epochs == 0 && keys.Steps == 0 {
		return errors.New("the job has no length: add epochs or steps, such as epochs: 10")
	}
	if keys.Model["name"] == torch.Name && !f.hasTrainingData() {
		err = f.checkDatasetKeys()
	} else {
		err = keys.Data.Validate()
	}
	if err != nil {
		return option.At("data", err)
	}
	keys.Data.Resolve(filepath.Dir(path))
	if err := f.decodeModel(filepath.Dir(path)); err != nil {
		return option.At("model", err)
	}
	if _, ok := f.options.(model.StepperOptions); ok {
		keys.Batch = fullBatch
		return f.refuseOptimizerKeys()
	}
	keys.Config, err = keys.Canonical()
	return err
}

// refuseOptimizerKeys checks the job of a model that trains itself.
func (f *File) refuseOptimizerKeys() error {
	for _, key := range []string{"optimizer", "schedule", "clip", "penalty", "no_decay", "nonfinite", "batch"} {
		if value := f.root.child(key); value != nil && !value.isNull() {
			return option.At(key, fmt.Errorf("%s trains itself, on every row in each step and with no optimizer: remove %s, and see the options under model", f.keys.Model["name"], key))
		}
	}
	return nil
}

func (f *File) decodeModel(dir string) error {
	if err := option.Decode(f.keys.Model["init"], &f.init); err != nil {
		return option.At("init", err)
	}
	if f.init != "" && !filepath.IsAbs(f.init) {
		f.init = filepath.Join(dir, f.init)
	}
	delete(f.keys.Model, "init")
	options, err := model.Decode(f.keys.Model)
	if err != nil {
		return err
	}
	if options, ok := options.(torch.Options); ok {
		return f.sealTorch(options, dir)
	}
	f.options = options
	f.keys.Model, err = model.Canonical(f.keys.Model)
	return err
}

// Name returns the job's name, which is safe as a folder's name and in a key.
func (f *File) Name() string { return f.keys.Name }

// Seal puts the job's data and initial weights in the cache, and returns the spec
// that names them by content. If from is not empty, it is the path of a checkpoint
// or model whose weights the job starts from, in place of model.init.
func (f *File) Seal(ctx context.Context, cache *data.Cache, from string) (*Spec, error) {
	spec := &Spec{Format: specFormat, Numerics: tensor.Numerics, Settings: f.keys.Settings, Paced: f.keys.DependsOnLength(), source: f.root}
	if err := f.sealData(ctx, cache, spec); err != nil {
		return nil, f.root.locate(err)
	}
	if options, ok := f.options.(torch.Options); ok {
		if err := vetTorch(ctx, cache, spec, options); err != nil {
			return nil, f.root.locate(option.At("model", err))
		}
	}
	parts, err := BuildContext(ctx, spec, cache, 1)
	if err != nil {
		return nil, err
	}
	defer func() { _ = parts.Close() }()
	if f.init != "" {
		if spec.Init, err = parts.sealWeights(cache, f.init); err != nil {
			return nil, f.root.locate(option.At("model", option.At("init", err)))
		}
	}
	if from != "" {
		if spec.From, err = parts.sealWeights(cache, from); err != nil {
			return nil, option.At("--from", err)
		}
	}
	return spec, nil
}

// sealData prepares the data, and fills in all that follows from its number of rows.
func (f *File) sealData(ctx context.Context, cache *data.Cache, spec *Spec) (err error) {
	if options, ok := f.options.(torch.Options); ok && options.Dataset {
		if spec.Data, err = f.prepareDataset(ctx, cache, options); err != nil {
			return option.At("model", err)
		}
	} else if spec.Data, err = cache.Prepare(ctx, f.keys.Data, f.options.Task()); err != nil {
		return option.At("data", err)
	}
	dataset, err := cache.Open(spec.Data)
	if err != nil {
		return option.At("data", err)
	}
	defer func() { _ = dataset.Close() }()
	if int(spec.Batch) >= dataset.Train.Rows() {
		spec.Batch = fullBatch
	}
	spec.Shuffle = f.keys.Data.Shuffle && spec.Batch != fullBatch // a full batch is never shuffled
	spec.StepsPerEpoch = spec.plan(dataset).StepsPerEpoch()
	spec.Steps = cmp.Or(f.keys.Steps, maxSteps)
	if epochs := f.keys.Epochs; epochs > 0 && epochs <= spec.Steps/spec.StepsPerEpoch {
		spec.Steps = epochs * spec.StepsPerEpoch
	}
	return nil
}
