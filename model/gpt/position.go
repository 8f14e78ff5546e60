package gpt

import (
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/tensor/vec"
)

type positionOptions struct{ context int }

func (o positionOptions) Build(at layer.Place) (layer.Layer, error) {
	width := at.Input[0]
	at.Input, at.Vocabulary = nil, o.context
	embedding, err := listed("embedding", width).Build(at)
	if err != nil {
		return nil, err
	}
	return &position{Learner: embedding.(layer.Learner), context: o.context}, nil
}

// position adds to each token an embedding of its place in its sequence.
type position struct {
	layer.Learner
	context int
	places  []float32
}

func (p *position) Forward(pass layer.Pass, weights, in []float32) []float32 {
	p.places = raw.Reuse(p.places, pass.Rows())
	for i := range p.places {
		p.places[i] = float32(i % p.context)
	}
	out := p.Learner.Forward(pass, weights, p.places)
	vec.Add(out, in)
	return out
}

func (p *position) Backward(pass layer.Pass, weights, outGrad, stored []float32) []float32 {
	p.Learner.Backward(pass, weights, outGrad, stored) // an embedding leaves outGrad as it is
	return outGrad
}
