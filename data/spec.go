// Package data reads a job's data, keeps it prepared in a cache, and plans the batches.
//
// A reader (one for each kind of source) parses the user's files once. Prepare
// stores the rows in their source types in one file named by its content, every
// worker maps that file, and a Set encodes rows as each batch asks for them.
package data

import (
	"errors"
	"path/filepath"

	"github.com/lockstep/lockstep/internal/option"
)

// Task says how labels are read.
type Task string

// The tasks.
const (
	Classification Task = "classification"
	Regression     Task = "regression"
)

// Spec is the `data` key of a job file.
type Spec struct {
	Train     Source  `json:"train" help:"the rows to learn from"`
	Eval      *Source `json:"eval" help:"the rows to evaluate on"`
	Holdout   float64 `json:"holdout" range:"[0,1)" help:"the share of train to set aside for evaluation"`
	SplitSeed uint64  `json:"split_seed" help:"picks the rows that holdout sets aside"`
	Shuffle   bool    `json:"shuffle" help:"visit the rows in a new order each epoch"`
}

// Source names some rows: either Inputs and Labels, or Table and the keys after it.
type Source struct {
	Inputs string `json:"inputs,omitempty" help:"an IDX file of inputs"`
	Labels string `json:"labels,omitempty" help:"an IDX file of their labels"`

	Table       string   `json:"table,omitempty" help:"a CSV or TSV file"`
	Label       string   `json:"label,omitempty" help:"the column to predict"`
	Ignore      []string `json:"ignore,omitempty" help:"columns to leave out"`
	Categorical []string `json:"categorical,omitempty" help:"columns that hold categories, whatever they look like"`
	Decimal     string   `json:"decimal,omitempty" oneof:"point comma" help:"the decimal mark, if the file does not show it"`
	Dates       string   `json:"dates,omitempty" oneof:"month_first day_first" help:"how to read 01/02/2024, if the file does not show it"`
}

// DefaultSpec returns the defaults, over which a job file is decoded.
func DefaultSpec() Spec { return Spec{Shuffle: true} }

// Resolve makes the spec's relative paths relative to dir.
func (s *Spec) Resolve(dir string) {
	for _, source := range s.sources() {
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
	case s.Train.Table != "" && s.Train.Label == "":
		return keyError("train", "a table needs `label`, the name of the column to predict")
	case s.Eval == nil:
		return nil
	case s.Holdout > 0:
		return keyError("holdout", "give `eval` or `holdout`, not both")
	case (s.Eval.Table == "") != (s.Train.Table == ""):
		return keyError("eval", "must be of the same kind as `train`: both tables, or both inputs and labels")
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
}

// files returns the paths that are set.
func (s *Source) files() []sourceFile {
	var files []sourceFile
	for _, file := range []sourceFile{{"inputs", &s.Inputs}, {"labels", &s.Labels}, {"table", &s.Table}} {
		if *file.path != "" {
			files = append(files, file)
		}
	}
	return files
}

func (s *Source) validate() error {
	switch {
	case len(s.files()) == 0:
		return errors.New("name the data, as {table: FILE, label: COLUMN} or {inputs: FILE, labels: FILE}")
	case s.Table != "" && s.Labels != "":
		return keyError("labels", "a table holds its own labels: name their column with `label`")
	case s.Table != "" && s.Inputs != "":
		return keyError("inputs", "give `table` or `inputs`, not both")
	case s.Table != "":
		return nil
	case s.Label+s.Decimal+s.Dates != "" || len(s.Ignore)+len(s.Categorical) > 0:
		return errors.New("`label`, `ignore`, `categorical`, `decimal` and `dates` go with `table`; IDX files take `inputs` and `labels`")
	case s.Inputs == "" || s.Labels == "":
		return errors.New("IDX data needs both `inputs` and `labels`")
	}
	return nil
}

func keyError(key, message string) error { return option.At(key, errors.New(message)) }
