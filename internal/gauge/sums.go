// Package gauge is the measuring behind `coord bench`: a job that only sums
// vectors, and the split of a step's time from what the members report.
package gauge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

const sumsName = "bench_sums"

func init() { model.Register(sumsName, sumsOptions{Floats: 1}) }

// WriteSumsJob writes a job into dir whose every step is one sum of so many bytes, and returns its path.
func WriteSumsJob(dir string, bytes, shards int) (string, error) {
	path := filepath.Join(dir, "sums.yaml")
	text := fmt.Appendf(nil, "{data: {train: {table: unused.csv}}, model: {name: %s, floats: %d}, shards: %d, steps: 1}", sumsName, bytes/4, shards)
	return path, errors.Join(os.WriteFile(path, text, 0o644), os.WriteFile(filepath.Join(dir, "unused.csv"), []byte("x,y\n0,1\n1,0\n"), 0o644))
}

type sumsOptions struct {
	Floats int `json:"floats" range:"[1,1e8]"`
}

func (sumsOptions) Task() data.Task { return data.Unsupervised }
func (sumsOptions) StepsItself()    {}

func (o sumsOptions) Build(model.Env) (model.Model, error) { return &sums{floats: o.Floats}, nil }

// sums is a model.Stepper that learns nothing: each shard gives the ring a vector of ones.
type sums struct {
	model.NoParameters
	floats    int
	ones, sum []float32
	terms     vec.Stored
}

func (s *sums) Step(ctx context.Context, batch model.Batch, ring tensor.Summer) (float64, []tensor.Tensor, error) {
	if s.sum == nil {
		s.ones, s.sum = raw.Make[float32](s.floats), raw.Make[float32](s.floats)
		for i := range s.ones {
			s.ones[i] = 1
		}
	}
	s.terms = s.terms[:0]
	for range batch.Shards {
		s.terms = append(s.terms, s.ones)
	}
	return 0, nil, ring.Sum(ctx, batch.Step, tensor.Vector{Float32: s.sum}, tensor.Terms{Float32: &s.terms})
}

func (s *sums) Scratch(int, int) int64         { return 8 * int64(s.floats) }
func (*sums) Outputs() int                     { return 0 }
func (*sums) Buffers() []model.Buffer          { return nil }
func (*sums) InitBuffers([]tensor.Tensor)      {}
func (*sums) UseBuffers([]tensor.Tensor) error { return nil }

func (*sums) Evaluate([]float32, *data.Set, []int, []float32) (model.Loss, error) {
	return model.Loss{}, errors.New(sumsName + " only times the ring, and has no outputs")
}
