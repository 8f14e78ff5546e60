package layer

import (
	"errors"
	"fmt"
	"math"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
)

func init() { Register("dense", &denseOptions{}) }

// maxWidth keeps the product of two widths far from overflow.
const maxWidth = 1 << 24

type denseOptions struct{ Width int }

func (o *denseOptions) EncodeOption() any { return o.Width }

func (o *denseOptions) DecodeOption(value any) error {
	if err := option.Decode(value, &o.Width); err != nil {
		return err
	}
	if o.Width < 1 || o.Width > maxWidth {
		return fmt.Errorf("the width of a dense layer must be from 1 to %d, not %d", maxWidth, o.Width)
	}
	return nil
}

func (o *denseOptions) Build(at Place) (Layer, error) {
	if o.Width == 0 {
		return nil, errors.New("dense needs its number of outputs: write it like `dense: 256`")
	}
	if len(at.Input) != 1 {
		return nil, fmt.Errorf("`dense: %d` takes flat rows of shape [%d], but its input has the shape %v: add `flatten` before it",
			o.Width, width(at.Input), at.Input)
	}
	return &dense{Place: at, inputs: at.Input[0], outputs: o.Width, weightGrads: gemm.NewFolder(at.Threads)}, nil
}

// dense is nn.Linear.
type dense struct {
	Place
	inputs, outputs int
	relu            bool // of the next layer, done here while the sums are in registers

	in, out, inGrad []float32
	weightGrads     *gemm.Folder
	biasGrads       shardSums
}

func (d *dense) Shape() []int { return []int{d.outputs} }

// Scratch counts the output, the input's gradient, the Folder's copy of each, and the multiplier's of one.
func (d *dense) Scratch() int { return 2*(d.inputs+d.outputs) + max(d.inputs, d.outputs) }

func (d *dense) Parameters() []tensor.Info {
	return []tensor.Info{
		{Name: d.Prefix + "weight", Type: tensor.Float32, Shape: []int{d.outputs, d.inputs}},
		{Name: d.Prefix + "bias", Type: tensor.Float32, Shape: []int{d.outputs}},
	}
}

func (d *dense) Init(weights []float32) { initUniform(weights, d.Parameters(), d.Seed, d.inputs) }

// initUniform draws parameters as torch.nn does for a layer whose outputs each have so many inputs.
func initUniform(weights []float32, parameters []tensor.Info, seed uint64, inputs int) {
	bound := float32(1 / math.Sqrt(float64(inputs)))
	for _, t := range tensor.Split(weights, parameters) {
		random.New(seed, t.Name).Uniform(tensor.Values[float32](t), -bound, bound)
	}
}

// split views parameters, or their gradient.
func (d *dense) split(flat []float32) (weight gemm.Matrix, bias []float32) {
	n := d.outputs * d.inputs
	return gemm.RowMajor(flat[:n], d.outputs, d.inputs), flat[n:]
}

func (d *dense) Forward(pass Pass, weights, in []float32) []float32 {
	rows := pass.Rows()
	weight, bias := d.split(weights)
	d.in, d.out = in, d.OutputMemory.Or(d.out, rows*d.outputs)
	d.multiplier.Mul(gemm.RowMajor(d.out, rows, d.outputs), gemm.RowMajor(in, rows, d.inputs), weight.T(), gemm.Options{Bias: bias, ReLU: d.relu})
	return d.out
}

func (*dense) startsFresh() {}

func (d *dense) Backward(pass Pass, weights, outGrad, stored []float32) []float32 {
	rows := pass.Rows()
	x, dy := gemm.RowMajor(d.in, rows, d.inputs), gemm.RowMajor(outGrad, rows, d.outputs)
	if stored != nil {
		weightGrad, biasGrad := d.split(stored)
		d.multiplier.Mul(weightGrad, dy.T(), x, gemm.Options{Continue: !pass.Fresh})
		if pass.Fresh {
			clear(biasGrad)
		}
		kernel.AddRows(biasGrad, outGrad, d.outputs)
	} else {
		d.weightGrads.Reset(dy.T(), x, pass.Bounds)
		d.biasGrads.reserve(pass, d.outputs)
		for s := range len(pass.Bounds) - 1 {
			kernel.AddRows(d.biasGrads.of(s, nil), outGrad[pass.Bounds[s]*d.outputs:pass.Bounds[s+1]*d.outputs], d.outputs)
		}
	}
	if !d.InputGradient {
		return nil
	}
	weight, _ := d.split(weights)
	d.inGrad = d.GradientMemory.Or(d.inGrad, rows*d.inputs)
	d.multiplier.Mul(gemm.RowMajor(d.inGrad, rows, d.inputs), dy, weight, gemm.Options{})
	return d.inGrad
}

func (d *dense) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	n := d.outputs * d.inputs
	if part, at := overlap(sum, offset, 0, n); part != nil {
		d.weightGrads.Fold(part, at, shards, first)
	}
	if part, at := overlap(sum, offset, n, d.outputs); part != nil {
		d.biasGrads.Fold(part, at, shards, first)
	}
}
