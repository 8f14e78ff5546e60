package layer

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() { Register("prelu", &preluOptions{NumParameters: 1, Init: 0.25}) }

type preluOptions struct {
	NumParameters int     `json:"num_parameters" range:"[1,inf)"`
	Init          float32 `json:"init"`
}

func (o *preluOptions) DecodeOption(value any) error {
	type plain preluOptions
	return decodeShort(value, "num_parameters", (*plain)(o))
}

func (*preluOptions) Order() Order { return AnyOrder }

func (o *preluOptions) Build(at Place) (Layer, error) {
	if o.NumParameters != 1 && o.NumParameters != at.Input[0] {
		return nil, fmt.Errorf("`prelu: %d` takes an input of %[1]d channels, but its input has the shape %v: write `prelu: %d`, or `prelu` alone for one slope",
			o.NumParameters, at.Input, at.Input[0])
	}
	p := &prelu{Place: at, channels: o.NumParameters, initial: o.Init, width: width(at.Input)}
	p.run = p.width / o.NumParameters
	if at.ChannelsLast && o.NumParameters > 1 {
		p.run = 1
	}
	p.forward = func(i, _ int) {
		r := p.groups.group(i)
		kernel.Leak(r.of(p.out), r.of(p.in), r.of(p.in), p.slopes, 1, p.width)
	}
	p.backward = func(i, _ int) {
		r := p.groups.group(i)
		p.findTerms(r, p.grad, p.in)
		if p.InputGradient {
			kernel.Leak(r.of(p.grad), r.of(p.grad), r.of(p.in), p.slopes, 1, p.width)
		}
	}
	return p, nil
}

// prelu is nn.PReLU.
type prelu struct {
	Place
	channels int
	initial  float32
	shardSums
	width int
	run   int // of adjacent numbers that share a slope

	groups            rowGroups
	slopes            []float32 // one for each number in a row
	in, out, grad     []float32
	terms, runTerms   []float32 // of the weight's gradient, for each number and for each run
	forward, backward func(group, thread int)
}

func (p *prelu) Shape() []int           { return p.Input }
func (p *prelu) Scratch() int           { return 2*p.width + p.width/p.run }
func (p *prelu) Init(weights []float32) { vec.Fill(weights, p.initial) }

func (p *prelu) Parameters() []tensor.Info {
	return []tensor.Info{{Name: p.Prefix + "weight", Type: tensor.Float32, Shape: []int{p.channels}}}
}

// spread gives each number in a row its channel's weight.
func (p *prelu) spread(buffer, weights []float32) []float32 {
	buffer = raw.Reuse(buffer, p.width)
	if p.run == 1 {
		for rest := buffer; len(rest) > 0; {
			rest = rest[copy(rest, weights):]
		}
		return buffer
	}
	for channel, weight := range weights {
		vec.Fill(buffer[channel*p.run:][:p.run], weight)
	}
	return buffer
}

func (p *prelu) Forward(pass Pass, weights, in []float32) []float32 {
	p.groups = rowGroups{pass.Rows(), p.width}
	p.in, p.out, p.slopes = in, raw.Reuse(p.out, len(in)), p.spread(p.slopes, weights)
	parallel.For(p.Threads, p.groups.count(), p.forward)
	return p.out
}

func (p *prelu) Backward(pass Pass, _, outGrad, stored []float32) []float32 {
	p.grad, p.terms = outGrad, raw.Reuse(p.terms, len(outGrad))
	if p.run == 1 {
		p.runTerms = p.terms
	} else {
		p.runTerms = raw.Reuse(p.runTerms, len(outGrad)/p.run)
	}
	parallel.For(p.Threads, p.groups.count(), p.backward)
	p.reserve(pass, p.channels)
	for s := range len(pass.Bounds) - 1 {
		shard := rowRange{pass.Bounds[s], pass.Bounds[s+1], p.width / p.run}
		kernel.AddRows(p.of(s, stored), shard.of(p.runTerms), p.channels)
	}
	if !p.InputGradient {
		return nil
	}
	return outGrad
}

// findTerms fills runTerms with the sums of grad*values where the input is not positive.
func (p *prelu) findTerms(r rowRange, grad, values []float32) {
	kernel.LeakTerms(r.of(p.terms), r.of(grad), r.of(values), r.of(p.in))
	if p.run > 1 {
		kernel.RowSum(rowRange{r.from, r.to, p.width / p.run}.of(p.runTerms), r.of(p.terms), p.run)
	}
}

type preluCurve struct {
	*prelu
	slopeTangents, inTangent, outTangent, term []float32
}

func (p *prelu) curve() curve { return &preluCurve{prelu: p} }

func (p *preluCurve) tangent(_ Pass, _, v, inTangent []float32) []float32 {
	p.inTangent, p.slopeTangents = inTangent, p.spread(p.slopeTangents, v)
	p.outTangent, p.term = raw.Reuse(p.outTangent, len(p.in)), raw.Reuse(p.term, len(p.in))
	kernel.Leak(p.outTangent, p.in, p.in, p.slopeTangents, 0, p.width)
	if p.InputGradient {
		kernel.Leak(p.term, inTangent, p.in, p.slopes, 1, p.width)
		vec.Add(p.outTangent, p.term)
	}
	return p.outTangent
}

func (p *preluCurve) bend(pass Pass, _, _, outGrad, inGradTangent, product []float32) []float32 {
	if !p.InputGradient {
		return nil
	}
	p.findTerms(rowRange{0, pass.Rows(), p.width}, outGrad, p.inTangent)
	kernel.AddRows(product, p.runTerms, p.channels)
	kernel.Leak(p.term, outGrad, p.in, p.slopeTangents, 0, p.width)
	vec.Add(inGradTangent, p.term)
	kernel.Leak(outGrad, outGrad, p.in, p.slopes, 1, p.width)
	return outGrad
}
