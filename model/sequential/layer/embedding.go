package layer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

func init() { Register("embedding", &embeddingOptions{}) }

type embeddingOptions struct {
	Dim int `json:"embedding_dim" range:"[1,16777216]"`
	// Count is 0 for the data's vocabulary. Its limit is where float32 stops holding every whole number.
	Count int `json:"num_embeddings,omitempty" range:"[1,16777216]"`
}

func (o *embeddingOptions) DecodeOption(value any) error {
	type plain embeddingOptions
	return decodeShort(value, "embedding_dim", (*plain)(o))
}

func (o *embeddingOptions) Build(at Place) (Layer, error) {
	switch {
	case o.Dim == 0:
		return nil, errors.New("embedding needs the width of its vectors: write it like `embedding: 16`")
	case at.Vocabulary == 0:
		return nil, fmt.Errorf("embedding takes ids, but its input, of the shape %v, holds other numbers: make it the first layer, on an array of whole numbers from 0 up", at.Input)
	case o.Count != 0 && o.Count < at.Vocabulary:
		return nil, fmt.Errorf("embedding has %d vectors, but the data has ids up to %d: set `num_embeddings` to %d or more, or leave it out",
			o.Count, at.Vocabulary-1, at.Vocabulary)
	}
	return &embedding{Place: at, width: o.Dim, count: max(o.Count, at.Vocabulary), each: width(at.Input)}, nil
}

// embedding is nn.Embedding. Its inputs must be whole numbers below count.
type embedding struct {
	Place
	lookup
	count, each int // vectors, and ids in a row

	in  []int32
	out []float32
}

// IDs returns how many ids the chain's first layer knows, or 0 if it takes other numbers.
// The caller of Forward must refuse any other id.
func (c *Chain) IDs() int {
	if e, ok := c.links[0].Layer.(*embedding); ok {
		return e.count
	}
	return 0
}

func (e *embedding) Shape() []int { return slices.Concat(e.Input, []int{e.width}) }

// Scratch counts each id's vector, its gradient and the lookup's lists.
func (e *embedding) Scratch() int { return e.each * (2*e.width + 4) }

func (e *embedding) Parameters() []tensor.Info {
	return []tensor.Info{{Name: e.Prefix + "weight", Type: tensor.Float32, Shape: []int{e.count, e.width}}}
}

func (e *embedding) Init(weights []float32) {
	random.New(e.Seed, e.Prefix+"weight").Normal(weights, 0, 1)
}

func (e *embedding) Forward(_ Pass, weights, in []float32) []float32 {
	e.in, e.out = raw.Reuse(e.in, len(in)), raw.Reuse(e.out, len(in)*e.width)
	for i, id := range in {
		e.in[i] = int32(id)
	}
	e.forward(e.out, e.width, weights, e.in)
	return e.out
}

func (e *embedding) Backward(pass Pass, _, outGrad, stored []float32) []float32 {
	e.backward(outGrad, e.width, e.in, pass.Bounds, e.each, stored)
	return nil
}

// embeddingCurve has nothing to bend: the layer is linear in its weight, and nothing comes before it.
type embeddingCurve struct {
	*embedding
	outTangent []float32
}

func (e *embedding) curve() curve { return &embeddingCurve{embedding: e} }

func (e *embeddingCurve) tangent(_ Pass, _, v, _ []float32) []float32 {
	e.outTangent = raw.Reuse(e.outTangent, len(e.out))
	e.forward(e.outTangent, e.width, v, e.in)
	return e.outTangent
}

func (*embeddingCurve) bend(_ Pass, _, _, _, _, _ []float32) []float32 { return nil }
