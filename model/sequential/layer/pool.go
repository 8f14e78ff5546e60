package layer

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel/conv"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
)

func init() {
	Register("max_pool", &poolOptions{name: "max_pool", largest: true})
	Register("avg_pool", &poolOptions{name: "avg_pool"})
}

type poolOptions struct {
	channelsLast
	name    string
	largest bool
	Side    int
}

func (o *poolOptions) EncodeOption() any            { return o.Side }
func (o *poolOptions) DecodeOption(value any) error { return option.Decode(value, &o.Side) }

func (o *poolOptions) Build(at Place) (Layer, error) {
	if o.Side < 1 {
		return nil, fmt.Errorf("%s needs the side of its squares, 1 or more: write it like `%[1]s: 2`", o.name)
	}
	in, err := at.image(o.name)
	if err != nil {
		return nil, err
	}
	if side := min(in.Height, in.Width); side < o.Side {
		return nil, fmt.Errorf("`%s: %d` takes images of at least %v, but its input has the shape %v: write `%[1]s: %[5]d`, or remove it",
			o.name, o.Side, []int{in.Channels, o.Side, o.Side}, at.Input, side)
	}
	if in.Len() > maxImage {
		return nil, fmt.Errorf("%s takes images of at most %d numbers, but its input has the shape %v: use smaller images", o.name, maxImage, at.Input)
	}
	p := &pooling{Place: at, side: o.Side, largest: o.largest, in: in, out: in.Pooled(o.Side)}
	p.forward = func(row, thread int) {
		p.poolRow(row, thread, rowOf(p.outs, row, p.out.Len()), rowOf(p.given, row, in.Len()))
	}
	p.backward = func(row, thread int) {
		p.unpoolRow(row, thread, rowOf(p.inGrad, row, in.Len()), rowOf(p.given, row, p.out.Len()))
	}
	return p, nil
}

// pooling is nn.MaxPool2d or nn.AvgPool2d.
type pooling struct {
	Place
	side    int
	largest bool
	in, out conv.Image

	kernels               *conv.Pool // made by the first Forward
	given                 []float32  // the input, and then the output's gradient
	outs, winners, inGrad []float32
	forward, backward     func(row, thread int)
}

func (p *pooling) Shape() []int { return shapeOf(p.out) }
func (p *pooling) Scratch() int { return p.in.Len() + 2*p.out.Len() }

func (p *pooling) prepare(pass Pass) {
	if p.kernels == nil {
		p.kernels = conv.NewPool(p.in, p.side, p.Threads)
	}
	if p.largest {
		p.winners = raw.Reuse(p.winners, pass.Rows()*p.out.Len())
	}
}

func (p *pooling) poolRow(row, thread int, out, in []float32) {
	if p.largest {
		p.kernels.Max(thread, out, rowOf(p.winners, row, len(out)), in)
	} else {
		p.kernels.Mean(thread, out, in)
	}
}

func (p *pooling) unpoolRow(row, thread int, inGrad, outGrad []float32) {
	if p.largest {
		p.kernels.MaxBackward(thread, inGrad, rowOf(p.winners, row, len(outGrad)), outGrad)
	} else {
		p.kernels.MeanBackward(thread, inGrad, outGrad)
	}
}

func (p *pooling) Forward(pass Pass, _, in []float32) []float32 {
	p.prepare(pass)
	p.given, p.outs = in, raw.Reuse(p.outs, pass.Rows()*p.out.Len())
	parallel.For(p.Threads, pass.Rows(), p.forward)
	return p.outs
}

func (p *pooling) Backward(pass Pass, _, outGrad, _ []float32) []float32 {
	if !p.InputGradient {
		return nil
	}
	p.given, p.inGrad = outGrad, raw.Reuse(p.inGrad, pass.Rows()*p.in.Len())
	parallel.For(p.Threads, pass.Rows(), p.backward)
	return p.inGrad
}
