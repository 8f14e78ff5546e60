// Package gpt is a pre-norm causal transformer on byte tokens. Importing it registers the model "gpt".
package gpt

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model"
)

func init() { model.Register("gpt", options{Blocks: 4, Heads: 4, Width: 128}) }

// vocabulary is one token for each byte.
const vocabulary = 256

type options struct {
	Blocks int `json:"blocks" range:"[1,256]" help:"the number of blocks, each attention and a perceptron"`
	Heads  int `json:"heads" range:"[1,4096]" help:"the heads of attention, which share the width equally"`
	Width  int `json:"width" range:"[1,4096]" help:"the numbers that stand for one token"`
}

func (options) Task() data.Task { return data.NextToken }

func (o options) Validate() error {
	if o.Width%o.Heads != 0 {
		heads := min(o.Heads, o.Width)
		for o.Width%heads != 0 {
			heads--
		}
		return option.At("heads", fmt.Errorf("%d heads cannot share a width of %d equally: use a number that divides it, such as %d", o.Heads, o.Width, heads))
	}
	return nil
}

func (o options) Build(env model.Env) (model.Model, error) {
	if s := env.Schema; s.Task != data.NextToken || s.Vocabulary != vocabulary || len(s.Shape) != 1 {
		return nil, errors.New("gpt learns from the bytes of a text: give it data like `train: {text: corpus.txt, context: 64}`")
	}
	return newModel(o, env)
}
