package model_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/modeltest"
	"github.com/lockstep/lockstep/tensor"
)

func TestTheExampleConforms(t *testing.T) {
	modeltest.Run(t, "../examples/digits.yaml", "model={name: svm}")
}

// scripted declares and computes what the test that builds it says.
type scripted struct {
	Random bool `json:"random"`
}

var (
	declared []model.Parameter
	compute  func(*model.Shard) (model.Loss, error)
)

func init() { model.Register("scripted", scripted{}) }

func (scripted) Task() data.Task                                 { return data.Regression }
func (scripted) Version() string                                 { return "3" }
func (m scripted) IsRandom() bool                                { return m.Random }
func (scripted) Declare(*data.Schema) ([]model.Parameter, error) { return declared, nil }
func (scripted) Compute(s *model.Shard) (model.Loss, error)      { return compute(s) }

var oneWeight = []model.Parameter{{Name: "w", Shape: []int{1}}}

// buildScripted has three rows, whose input is 10 more than their number, and whose label 20 more.
func buildScripted(random bool, threads int) (model.Model, *data.Set, error) {
	schema := &data.Schema{Shape: []int{1}, Task: data.Regression, Targets: 1}
	set, _ := data.NewSet(schema, tensor.Of("", []float32{10, 11, 12}, 3, 1), tensor.Of("", []float32{20, 21, 22}, 3, 1))
	options, err := model.Decode(map[string]any{"name": "scripted", "random": random})
	if err != nil {
		return nil, nil, err
	}
	m, err := options.Build(model.Env{Schema: schema, Threads: threads})
	return m, set, err
}

func TestAModelsMistakesAreNamed(t *testing.T) {
	returns := func(loss model.Loss, err error) func(*model.Shard) (model.Loss, error) {
		return func(*model.Shard) (model.Loss, error) { return loss, err }
	}
	for _, c := range []struct {
		declared []model.Parameter
		compute  func(*model.Shard) (model.Loss, error)
		want     string
	}{
		{nil, nil, "scripted declares 0 parameters"},
		{slices.Repeat(oneWeight, 2), nil, `scripted declares the parameter "w" twice`},
		{[]model.Parameter{{Shape: []int{1}}}, nil, "with no name"},
		{[]model.Parameter{{Name: "w", Shape: []int{3, 0}}}, nil, "with the shape [3 0]"},
		{[]model.Parameter{{Name: "w", Shape: []int{1 << 32, 1 << 32}}}, nil, "with the shape"},
		{[]model.Parameter{{Name: "__metadata__"}}, nil, "a safetensors file cannot hold"},
		{[]model.Parameter{{Name: "caf\xe9"}}, nil, "a safetensors file cannot hold"},
		{oneWeight, func(s *model.Shard) (_ model.Loss, _ error) { s.Code(0, 0); return }, "list it under `categorical`"},
		{oneWeight, func(s *model.Shard) (_ model.Loss, _ error) { s.Class(0); return }, "Task is classification, and not regression"},
		{oneWeight, func(s *model.Shard) (_ model.Loss, _ error) { s.Gradient("w")[0]++; return }, "gave 2 rows the weight 0"},
		{oneWeight, returns(model.Loss{}, errors.New("no such user")), `the model "scripted": no such user`},
		{oneWeight, returns(model.Loss{Sum: 1}, nil), "gave 2 rows the weight 0"},
		{oneWeight, returns(model.Loss{Weight: 1}, nil), "predicted nothing"},
		{oneWeight, func(s *model.Shard) (_ model.Loss, _ error) { s.Weights("v"); return }, `panicked: no parameter "v" was declared`},
		{oneWeight, func(s *model.Shard) (_ model.Loss, _ error) { s.Outputs(0)[1] = 1; return }, "index out of range [1] with length 1"},
		{oneWeight, func(s *model.Shard) (_ model.Loss, _ error) { s.Random(0); return }, "IsRandom"},
	} {
		declared, compute = c.declared, c.compute
		m, set, err := buildScripted(false, 2)
		if err == nil {
			_, err = m.Gradient([]float32{0}, model.Batch{Set: set, Shards: [][]int{{0, 1}, {2}}}, make([]model.Loss, 2))
		}
		if err == nil {
			_, err = m.Evaluate([]float32{0}, set, []int{0}, []float32{0})
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAShardShowsItsOwnRowsAndDrawsByStepAndRow(t *testing.T) {
	var seen []float32
	declared, compute = oneWeight, func(s *model.Shard) (model.Loss, error) {
		last := s.Rows() - 1
		seen = append(seen[:0], s.Inputs(last)[0], s.Features(last)[0], s.Targets(last)[0], s.Random(last).Float32(0))
		return model.Loss{Weight: 1}, nil
	}
	m, set, err := buildScripted(true, 1)
	if err != nil {
		t.Fatal(err)
	}
	weights, losses := []float32{0}, make([]model.Loss, 1)
	draw := func(step int64, shards [][]int) float32 {
		if _, err := m.Gradient(weights, model.Batch{Set: set, Step: step, Shards: shards}, losses); err != nil {
			t.Fatal(err)
		}
		return seen[3]
	}
	alone := [][]int{{2}}
	first := draw(0, alone)
	if !slices.Equal(seen[:3], []float32{12, 12, 22}) {
		t.Errorf("row 2 shows %v", seen[:3])
	}
	if draw(0, [][]int{{0, 2}}) != first || draw(1, alone) == first || draw(0, [][]int{{1}}) == first {
		t.Error("a draw does not follow the step and the row alone")
	}
	if n := testing.AllocsPerRun(5, func() { draw(0, alone) }); n != 0 {
		t.Errorf("%v allocations in a step", n)
	}
}

func TestAModelsVersionIsInTheCanonicalOptionsAndSoInTheRunID(t *testing.T) {
	if options, err := model.Canonical(map[string]any{"name": "scripted"}); options["version"] != "3" {
		t.Errorf("got %v and %v", options, err)
	}
	if _, err := model.Decode(map[string]any{"name": "scripted", "version": 2}); !strings.Contains(fmt.Sprint(err), "needs version 2") {
		t.Errorf("got %v", err)
	}
}
