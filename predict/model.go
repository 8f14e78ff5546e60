// Package predict uses a trained model: it predicts for new input, evaluates on
// labeled input, and generates text or a picture. A model file describes itself,
// so nothing of the job or its data is needed. A plug-in's model must be registered.
package predict

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
)

// Model is a trained model. Its methods are safe for concurrent use.
type Model struct {
	// Threads is how many threads a call uses. It changes speed only, never a result.
	// Load sets it to the number of processors.
	Threads int

	path    string
	trained *job.Trained
}

// Load reads a model.safetensors, or the model in a checkpoint.
func Load(path string) (*Model, error) {
	trained, err := job.LoadTrained(path)
	if err != nil {
		return nil, err
	}
	return &Model{Threads: runtime.GOMAXPROCS(0), path: path, trained: trained}, nil
}

// Schema says what input the model takes, and names its classes. The caller must not change it.
func (m *Model) Schema() *data.Schema { return m.trained.Schema }

// as returns an instance of the model that has the optional interface T, or else an error that wraps errors.ErrUnsupported.
func as[T model.Model](m *Model, lack string) (instance T, err error) {
	built, err := m.trained.NewModel(max(m.Threads, 1))
	if err != nil {
		return instance, err
	}
	instance, ok := built.(T)
	if !ok {
		return instance, unsupported{fmt.Errorf("%s holds the model %s, which %s", m.path, m.trained.Spec.ModelName(), lack)}
	}
	return instance, nil
}

type unsupported struct{ error }

func (unsupported) Unwrap() error { return errors.ErrUnsupported }

// Feature is one input of a model.
type Feature struct {
	// Name is a table's column, or else the position in a row, from 0.
	Name string `json:"name"`
	// Importance is the feature's share. All shares add up to 1, unless the model uses no feature.
	Importance float64 `json:"importance"`
}

// Importance returns the model's features, the most important first.
// For a model that does not rank them, the error is errors.ErrUnsupported.
func (m *Model) Importance() ([]Feature, error) {
	ranker, err := as[model.Ranker](m, "does not rank its inputs")
	if err != nil {
		return nil, err
	}
	var features []Feature
	var total float64
	for i, importance := range ranker.Importance(m.trained.Weights) {
		name := strconv.Itoa(i)
		if columns := m.Schema().Columns; i < len(columns) {
			name = columns[i].Name
		}
		features = append(features, Feature{name, importance})
		total += importance
	}
	for i := 0; i < len(features) && total > 0; i++ {
		features[i].Importance /= total
	}
	slices.SortStableFunc(features, func(a, b Feature) int { return cmp.Compare(b.Importance, a.Importance) })
	return features, nil
}
