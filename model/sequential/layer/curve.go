package layer

import (
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Curves finds a Chain's Hessian times a vector v, as the rate at which its gradient
// changes while its weights move along v. A value's rate of change is its tangent.
type Curves struct {
	chain  *Chain
	curves []curve
}

// curve follows the tangents through one layer, after its Forward.
// Before the first layer that learns, tangents and gradients are nil.
type curve interface {
	// tangent returns the tangent of the layer's output.
	tangent(pass Pass, weights, v, inTangent []float32) []float32

	// bend completes a Backward that was given the tangent of outGrad, and that filled
	// inGradTangent and product: it adds what comes of the layer's own change.
	// It returns the gradient of the input, and may overwrite outGrad.
	bend(pass Pass, weights, v, outGrad, inGradTangent, product []float32) []float32
}

// curved is a Layer that may have a second derivative. If it has none, curve returns nil.
type curved interface{ curve() curve }

// NewCurves returns nil unless each of the chain's layers has a second derivative.
func NewCurves(chain *Chain) *Curves {
	c := &Curves{chain: chain}
	for _, l := range chain.links {
		layer, ok := l.Layer.(curved)
		if !ok || layer.curve() == nil {
			return nil
		}
		c.curves = append(c.curves, layer.curve())
	}
	return c
}

// Tangent returns the tangent of the output of the chain's last Forward.
func (c *Curves) Tangent(pass Pass, weights, v []float32) (tangent []float32) {
	for i, l := range c.chain.links {
		tangent = c.curves[i].tangent(pass, l.own(weights), l.own(v), tangent)
	}
	return tangent
}

// Backward follows Tangent. From the output's gradient and that gradient's
// tangent, which it overwrites, it adds the Hessian times v to product.
func (c *Curves) Backward(pass Pass, weights, v, grad, gradTangent, product []float32) {
	for i := len(c.curves) - 1; grad != nil; i-- {
		l := &c.chain.links[i]
		gradTangent = l.Backward(pass, l.own(weights), gradTangent, l.own(product))
		grad = c.curves[i].bend(pass, l.own(weights), l.own(v), grad, gradTangent, l.own(product))
	}
}

type denseCurve struct {
	*dense
	inTangent, outTangent, plainGrad []float32
}

func (d *dense) curve() curve { return &denseCurve{dense: d} }

func (d *denseCurve) tangent(pass Pass, weights, v, inTangent []float32) []float32 {
	rows := pass.Rows()
	weight, _ := d.split(weights)
	weightTangent, biasTangent := d.split(v)
	d.inTangent, d.outTangent = inTangent, raw.Reuse(d.outTangent, rows*d.outputs)
	out := gemm.RowMajor(d.outTangent, rows, d.outputs)
	d.multiplier.Mul(out, gemm.RowMajor(d.in, rows, d.inputs), weightTangent.T(), gemm.Options{Bias: biasTangent})
	if d.InputGradient {
		d.multiplier.Mul(out, gemm.RowMajor(inTangent, rows, d.inputs), weight.T(), gemm.Options{Continue: true})
	}
	return d.outTangent
}

func (d *denseCurve) bend(pass Pass, weights, v, outGrad, inGradTangent, product []float32) []float32 {
	if !d.InputGradient {
		return nil
	}
	rows := pass.Rows()
	weight, _ := d.split(weights)
	weightTangent, _ := d.split(v)
	weightProduct, _ := d.split(product)
	dy := gemm.RowMajor(outGrad, rows, d.outputs)
	d.plainGrad = raw.Reuse(d.plainGrad, rows*d.inputs)
	d.multiplier.Mul(weightProduct, dy.T(), gemm.RowMajor(d.inTangent, rows, d.inputs), gemm.Options{Continue: true})
	d.multiplier.Mul(gemm.RowMajor(inGradTangent, rows, d.inputs), dy, weightTangent, gemm.Options{Continue: true})
	d.multiplier.Mul(gemm.RowMajor(d.plainGrad, rows, d.inputs), dy, weight, gemm.Options{})
	return d.plainGrad
}

type activationCurve struct {
	*activation
	outTangent, term []float32
}

func (a *activation) curve() curve {
	if a.of.slopeChange == nil {
		return nil
	}
	return &activationCurve{activation: a}
}

func (a *activationCurve) tangent(_ Pass, _, _, inTangent []float32) []float32 {
	if !a.InputGradient {
		return nil
	}
	a.outTangent = raw.Reuse(a.outTangent, len(inTangent))
	a.of.gradient(a.outTangent, inTangent, a.out)
	return a.outTangent
}

func (a *activationCurve) bend(pass Pass, _, _, outGrad, inGradTangent, _ []float32) []float32 {
	a.term = raw.Reuse(a.term, len(outGrad))
	a.of.slopeChange(a.term, a.out)
	vec.Mul(a.term, a.outTangent)
	vec.Mul(a.term, outGrad)
	vec.Add(inGradTangent, a.term)
	return a.Backward(pass, nil, outGrad, nil)
}

func reluSlopeChange(dst, _ []float32)   { clear(dst) }
func tanhSlopeChange(dst, out []float32) { vec.ScaleTo(dst, out, -2) }

func sigmoidSlopeChange(dst, out []float32) {
	vec.ScaleTo(dst, out, -2)
	vec.AddScalar(dst, 1)
}

func (f flatten) curve() curve                                       { return f }
func (flatten) tangent(_ Pass, _, _, inTangent []float32) []float32  { return inTangent }
func (flatten) bend(_ Pass, _, _, outGrad, _, _ []float32) []float32 { return outGrad }
