// Package data reads a job's data, keeps it prepared in a cache, and plans the batches.
//
// A reader (one for each kind of source) parses the user's files once. Prepare
// stores the rows in their source types in one file named by its content, every
// worker maps that file, and a Set encodes rows as each batch asks for them.
package data

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/data/internal/picture"
	"github.com/lockstep/lockstep/data/internal/source"
	"github.com/lockstep/lockstep/internal/option"
)

// Task says how labels are read.
type Task string

// The tasks.
const (
	Classification Task = "classification"
	Regression     Task = "regression"
	NextToken      Task = "next_token"   // each token of a text is the label of those before it
	Unsupervised   Task = "unsupervised" // labels may be named, but are not read
)

// supervised reports whether the task's rows come with labels.
func (t Task) supervised() bool { return t == Classification || t == Regression }

// Spec is the `data` key of a job file.
type Spec struct {
	Train     Source   `json:"train" help:"the rows to learn from"`
	Eval      *Source  `json:"eval" help:"the rows to evaluate on"`
	Holdout   float64  `json:"holdout" range:"[0,1)" help:"the share of train to set aside for evaluation"`
	SplitSeed uint64   `json:"split_seed" help:"picks the rows that holdout sets aside"`
	Shuffle   bool     `json:"shuffle" help:"visit the rows in a new order each epoch"`
	Augment   *Augment `json:"augment" help:"vary the training images from step to step"`
}

// Source names some rows: one of Inputs, Table, Images and Text, with the keys that follow it.
// In a job file, a registered [Provider] may stand in place of Table.
type Source struct {
	Inputs string `json:"inputs,omitempty" help:"an IDX or .npy file of inputs"`
	Labels string `json:"labels,omitempty" help:"an IDX or .npy file of their labels"`

	Table       string   `json:"table,omitempty" help:"a CSV, TSV or Parquet file, or a folder or glob of them"`
	Label       string   `json:"label,omitempty" help:"the column to predict"`
	Ignore      []string `json:"ignore,omitempty" help:"columns to leave out"`
	Categorical []string `json:"categorical,omitempty" help:"columns that hold categories, whatever they look like"`
	Decimal     string   `json:"decimal,omitempty" oneof:"point comma" help:"the decimal mark, if the file does not show it"`
	Dates       string   `json:"dates,omitempty" oneof:"month_first day_first" help:"how to read 01/02/2024, if the file does not show it"`
	Shape       []int    `json:"shape,omitempty" range:"[1,1e5]" help:"read the columns as the pixels of an image: [height, width] or [channels, height, width]"`

	Images string `json:"images,omitempty" help:"a folder of PNG and JPEG files, with one subfolder for each class"`
	Size   int    `json:"size,omitempty" range:"[1,1024]" help:"the height and width that images are scaled to"`

	Text    string `json:"text,omitempty" help:"a text, whose bytes are the tokens"`
	Context int    `json:"context,omitempty" range:"[1,65536]" help:"how many tokens the model sees at once"`

	provided *provided // if set, Table is its name
}

// DefaultSpec returns the defaults, over which a job file is decoded.
func DefaultSpec() Spec { return Spec{Shuffle: true} }

// Resolve makes the spec's relative paths relative to dir.
func (s *Spec) Resolve(dir string) {
	for _, source := range s.sources() {
		if source.provided != nil {
			source.provided.dir = dir
			continue
		}
		for _, file := range source.files() {
			if !filepath.IsAbs(*file.path) {
				*file.path = filepath.Join(dir, *file.path)
			}
		}
	}
}

// Validate checks that the keys fit together. It reads no file.
func (s *Spec) Validate() error {
	for i, source := range s.sources() {
		if err := source.validate(); err != nil {
			return option.At(sourceKeys[i], err)
		}
	}
	switch {
	case !(s.Holdout >= 0 && s.Holdout < 1):
		return keyError("holdout", "must be at least 0 and below 1")
	case s.Train.Text != "" && s.Train.Context < 1:
		return keyError("train", "a text needs `context`, the number of tokens that the model sees at once, such as 64")
	case s.Train.Images != "" && s.Train.Size < 1:
		return keyError("train", "images need `size`, the height and width that they are scaled to, such as 32")
	case len(s.Train.Shape) == 1 || len(s.Train.Shape) > 3:
		return option.At("train", keyError("shape", "give [height, width] or [channels, height, width]"))
	case s.Eval == nil:
		return nil
	case s.Holdout > 0:
		return keyError("holdout", "give `eval` or `holdout`, not both")
	case s.Eval.kind().key != s.Train.kind().key:
		return keyError("eval", "must be of the same kind as `train`, which has `"+s.Train.kind().key+"`")
	case s.Eval.Context != 0 && s.Eval.Context != s.Train.Context, s.Eval.Size != 0 && s.Eval.Size != s.Train.Size,
		s.Eval.Shape != nil && !slices.Equal(s.Eval.Shape, s.Train.Shape):
		return keyError("eval", "takes `context`, `size` and `shape` from `train`: remove them here")
	}
	return nil
}

// suits checks that the sources can serve the model's task.
func (s *Spec) suits(task Task) error {
	switch {
	case !task.supervised() && task != NextToken && task != Unsupervised:
		return fmt.Errorf("unknown task %q", task)
	case task == NextToken && s.Train.Text == "":
		return keyError("train", "the model predicts the next token, so it needs a text: {text: FILE, context: 64}")
	case task != NextToken && s.Train.Text != "":
		return keyError("train", "a text needs a model that predicts the next token, such as `model: {name: gpt}`")
	case task.supervised() && s.Train.Table != "" && s.Train.Label == "":
		return keyError("train", "a table needs `label`, the name of the column to predict")
	}
	for i, source := range s.sources() {
		if task.supervised() && source.Inputs != "" && source.Labels == "" {
			return keyError(sourceKeys[i], "the model needs both `inputs` and `labels`")
		}
	}
	return nil
}

// sourceKeys are the keys of what Spec.sources returns.
var sourceKeys = [...]string{"train", "eval"}

func (s *Spec) sources() []*Source {
	if s.Eval == nil {
		return []*Source{&s.Train}
	}
	return []*Source{&s.Train, s.Eval}
}

type sourceFile struct {
	key  string
	path *string
	list func(path string) ([]string, error) // the files that the path stands for
}

// files returns the paths that are set.
func (s *Source) files() []sourceFile {
	var files []sourceFile
	one := func(path string) ([]string, error) { return []string{path}, nil }
	for _, file := range []sourceFile{
		{"inputs", &s.Inputs, one}, {"labels", &s.Labels, one}, {"table", &s.Table, source.Parts}, {"images", &s.Images, picture.List}, {"text", &s.Text, one},
	} {
		if *file.path != "" {
			files = append(files, file)
		}
	}
	return files
}

// sourceKind is the key that names a kind of source, and the keys that go with it.
type sourceKind struct {
	key    string
	others []string
}

var sourceKinds = []sourceKind{
	{"table", []string{"label", "ignore", "categorical", "decimal", "dates", "shape"}},
	{"inputs", []string{"labels"}},
	{"images", []string{"size"}},
	{"text", []string{"context"}},
}

func (s *Source) keys() []string {
	keys, _ := option.Encode(s).(map[string]any)
	return slices.Sorted(maps.Keys(keys))
}

func (s *Source) kind() sourceKind {
	for _, kind := range sourceKinds {
		if slices.Contains(s.keys(), kind.key) {
			return kind
		}
	}
	return sourceKind{}
}

func (s *Source) validate() error {
	own := s.kind()
	switch {
	case own.key == "":
		return errors.New("name the data, as {table: FILE, label: COLUMN}, {inputs: FILE, labels: FILE}, {images: FOLDER, size: 32} or {text: FILE, context: 64}")
	case s.Table != "" && s.Labels != "":
		return keyError("labels", "a table holds its own labels: name their column with `label`")
	}
	for _, key := range s.keys() {
		for _, other := range sourceKinds {
			switch {
			case other.key == own.key:
			case key == other.key:
				return keyError(key, fmt.Sprintf("give `%s` or `%s`, not both", own.key, key))
			case slices.Contains(other.others, key):
				return keyError(key, fmt.Sprintf("goes with `%s`; `%s` takes %s", other.key, own.key, strings.Join(own.others, ", ")))
			}
		}
	}
	return nil
}

func keyError(key, message string) error { return option.At(key, errors.New(message)) }
