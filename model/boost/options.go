// Package boost is gradient-boosted trees, grown from histograms. Importing it registers the model "boost".
//
// A step is a round (round.go): it turns the margins into integer gradients (objective.go), grows
// one tree for each output (grow.go, search.go) over the binned rows (bins.go, matrix.go), and
// appends the trees to the forest (forest.go), which is the whole state. Integer sums are exact in
// any order, so how workers and threads divide the work (plan.go, exchange.go) never changes a tree.
package boost

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
)

func init() { model.Register("boost", defaults) }

const (
	maxDepth   = 32
	maxListed  = 64      // the categories that one split names
	maxOutputs = 4096    // each takes a tree in every round
	maxRows    = 1 << 29 // so that rounding every gradient up still fits a cell
)

// options have XGBoost's names, meanings and defaults.
type options struct {
	Loss            string  `json:"loss" oneof:"cross_entropy mse" help:"cross_entropy for classes, mse for numbers"`
	MaxDepth        int     `json:"max_depth" range:"[1,32]" help:"the most splits from a root to a leaf"`
	Eta             float64 `json:"eta" range:"(0,1]" help:"the learning rate, which shrinks every leaf"`
	Lambda          float64 `json:"lambda" range:"[0,1e12]" help:"the L2 penalty on leaf values"`
	Alpha           float64 `json:"alpha" range:"[0,inf)" help:"the L1 penalty on leaf values"`
	Gamma           float64 `json:"gamma" range:"[0,inf)" help:"the least gain for which a node is split"`
	MinChildWeight  float64 `json:"min_child_weight" range:"[0,1e12]" help:"the least sum of hessians in a leaf"`
	Subsample       float64 `json:"subsample" range:"(0,1]" help:"the share of the rows that each tree learns from"`
	ColsampleByTree float64 `json:"colsample_bytree" range:"(0,1]" help:"the share of the columns that each tree may split on"`
	MaxBin          int     `json:"max_bin" range:"[2,256]" help:"the most bins that a numeric column is cut into"`
	MaxCatThreshold int     `json:"max_cat_threshold" range:"[1,64]" help:"the most categories that one split sets apart"`

	ClassWeight *model.ClassWeight `json:"class_weight" help:"balanced, or weights by class name"`
}

var defaults = options{
	Loss: "cross_entropy", MaxDepth: 6, Eta: 0.3, Lambda: 1, MinChildWeight: 1,
	Subsample: 1, ColsampleByTree: 1, MaxBin: 256, MaxCatThreshold: maxListed,
}

func (options) StepsItself() {}

func (o options) Task() data.Task {
	if o.Loss == "mse" {
		return data.Regression
	}
	return data.Classification
}

// Validate refuses a key that the loss would ignore.
func (o options) Validate() error {
	if o.ClassWeight != nil && o.Task() != data.Classification {
		return option.At("class_weight", fmt.Errorf("means nothing to the loss %s: remove it, or set `loss: cross_entropy`", o.Loss))
	}
	return nil
}

func (o options) Build(env model.Env) (model.Model, error) {
	b := &booster{options: o, env: env, objective: newObjective(env.Schema)}
	switch schema := env.Schema; {
	case schema.Task == data.Classification && len(schema.Classes) < 2:
		return nil, option.At("loss", fmt.Errorf("%s needs two classes or more, but the labels have %d: check the label column", o.Loss, len(schema.Classes)))
	case b.outputs > maxOutputs:
		return nil, option.At("loss", fmt.Errorf("the labels need %d trees in each round, and the limit is %d: merge rare classes, or set `loss: mse` to predict a number", b.outputs, maxOutputs))
	case schema.Augment != nil:
		return nil, errors.New("boost cuts the rows into bins once, so it cannot vary them from step to step: remove data.augment")
	case env.Data != nil && env.Data.Train.Rows() > maxRows:
		return nil, fmt.Errorf("the data has %d rows, and boost takes at most %d: train on a sample", env.Data.Train.Rows(), maxRows)
	}
	var err error
	if o.ClassWeight != nil {
		b.classWeights, err = o.ClassWeight.Of(env.Schema)
	}
	return b, option.At("class_weight", err)
}
