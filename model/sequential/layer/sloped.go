package layer

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() {
	const seluAlpha, seluScale = 1.6732632423543772848170429916717, 1.0507009873554804934193349852946
	Register("gelu", &slopedFunction{apply: kernel.GELU, secondDerivative: kernel.GELUBend})
	Register("silu", &slopedFunction{apply: kernel.SiLU, secondDerivative: kernel.SiLUBend})
	Register("selu", elu(seluScale, seluScale*seluAlpha))
	Register("elu", &eluOptions{Alpha: 1})
	Register("leaky_relu", &leakyOptions{NegativeSlope: 0.01})
}

type eluOptions struct {
	anyOrder
	Alpha float32 `json:"alpha"`
}

func (o *eluOptions) DecodeOption(value any) error {
	type plain eluOptions
	return decodeShort(value, "alpha", (*plain)(o))
}

func (o *eluOptions) Build(at Place) (Layer, error) { return elu(1, o.Alpha).Build(at) }

func elu(above, below float32) *slopedFunction {
	return &slopedFunction{
		apply:            func(out, slope, in []float32) { kernel.ELU(out, slope, in, above, below) },
		secondDerivative: func(dst, in []float32) { kernel.ELUBend(dst, in, below) },
	}
}

type leakyOptions struct {
	anyOrder
	NegativeSlope float32 `json:"negative_slope"`
}

func (o *leakyOptions) DecodeOption(value any) error {
	type plain leakyOptions
	return decodeShort(value, "negative_slope", (*plain)(o))
}

func (o *leakyOptions) Build(at Place) (Layer, error) {
	f := &slopedFunction{
		apply:            func(out, slope, in []float32) { kernel.LeakyReLU(out, slope, in, o.NegativeSlope) },
		secondDerivative: func(dst, _ []float32) { clear(dst) },
	}
	return f.Build(at)
}

// slopedFunction acts on each number alone. Its output does not tell its slope, so it yields both.
type slopedFunction struct {
	noOptions
	anyOrder
	apply            func(out, slope, in []float32)
	secondDerivative func(dst, in []float32)
}

func (f *slopedFunction) Build(at Place) (Layer, error) {
	s := &sloped{Place: at, of: f}
	s.forward = func(i, _ int) { f.apply(chunkOf(s.out, i), chunkOf(s.slope, i), chunkOf(s.in, i)) }
	s.backward = func(i, _ int) { vec.Mul(chunkOf(s.grad, i), chunkOf(s.slope, i)) }
	return s, nil
}

type sloped struct {
	Place
	of                   *slopedFunction
	in, out, slope, grad []float32
	forward, backward    func(chunk, thread int)
}

func (s *sloped) Shape() []int { return s.Input }
func (s *sloped) Scratch() int { return 2 * width(s.Input) }

func (s *sloped) Forward(_ Pass, _, in []float32) []float32 {
	s.in, s.out, s.slope = in, raw.Reuse(s.out, len(in)), raw.Reuse(s.slope, len(in))
	parallel.For(s.Threads, chunks(in), s.forward)
	return s.out
}

func (s *sloped) Backward(_ Pass, _, outGrad, _ []float32) []float32 {
	if !s.InputGradient {
		return nil
	}
	s.grad = outGrad
	parallel.For(s.Threads, chunks(outGrad), s.backward)
	return outGrad
}

type slopedCurve struct {
	*sloped
	inTangent, outTangent, term []float32
}

func (s *sloped) curve() curve { return &slopedCurve{sloped: s} }

func (s *slopedCurve) tangent(_ Pass, _, _, inTangent []float32) []float32 {
	if !s.InputGradient {
		return nil
	}
	s.inTangent, s.outTangent = inTangent, raw.Reuse(s.outTangent, len(inTangent))
	vec.MulTo(s.outTangent, inTangent, s.slope)
	return s.outTangent
}

func (s *slopedCurve) bend(pass Pass, _, _, outGrad, inGradTangent, _ []float32) []float32 {
	s.term = raw.Reuse(s.term, len(outGrad))
	s.of.secondDerivative(s.term, s.in)
	vec.Mul(s.term, s.inTangent)
	vec.Mul(s.term, outGrad)
	vec.Add(inGradTangent, s.term)
	return s.Backward(pass, nil, outGrad, nil)
}
