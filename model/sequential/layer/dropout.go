package layer

import (
	"fmt"
	"math"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/random"
)

func init() { Register("dropout", &dropoutOptions{Rate: 0.5}) }

type dropoutOptions struct {
	anyOrder
	Rate float64
}

func (o *dropoutOptions) IsRandom() bool    { return float32(o.Rate) > 0 }
func (o *dropoutOptions) EncodeOption() any { return o.Rate }

func (o *dropoutOptions) DecodeOption(value any) error {
	if err := option.Decode(value, &o.Rate); err != nil {
		return err
	}
	if !(o.Rate >= 0 && float32(o.Rate) < 1) {
		return fmt.Errorf("the share of numbers to drop must be at least 0 and less than 1, not %v: write it like `dropout: 0.4`", o.Rate)
	}
	return nil
}

func (o *dropoutOptions) Build(at Place) (Layer, error) {
	d := &dropout{Place: at, rate: float32(o.Rate), scale: float32(1 / (1 - o.Rate)), width: width(at.Input)}
	d.mask = func(i, _ int) {
		r := d.groups.group(i)
		kernel.Dropout(r.of(d.dst), r.of(d.src), d.counters, r.each(d.firstKeys), r.each(d.secondKeys), d.rate, d.scale, d.width)
	}
	return d, nil
}

// dropout is nn.Dropout. It stores no mask, since drawing it again is as quick as reading it.
type dropout struct {
	Place
	rate, scale float32
	width       int

	counters              []float32 // for each number of a row
	firstKeys, secondKeys []float32 // for each row
	groups                rowGroups
	out, dst, src         []float32
	mask                  func(group, thread int)
}

// asKey returns a number in [1, 2) that holds the last 23 bits of x, for kernels that take only floats.
func asKey(x uint64) float32 { return math.Float32frombits(0x3f800000 | uint32(x&(1<<23-1))) }

func (d *dropout) Shape() []int { return d.Input }
func (d *dropout) Scratch() int { return d.width + 2 }

func (d *dropout) Forward(pass Pass, _, in []float32) []float32 {
	if !pass.Training || d.rate == 0 {
		return in
	}
	for i := len(d.counters); i < d.width; i++ {
		d.counters = append(d.counters, math.Float32frombits(uint32(i)))
	}
	d.firstKeys, d.secondKeys = raw.Reuse(d.firstKeys, pass.Rows()), raw.Reuse(d.secondKeys, pass.Rows())
	keys := random.New(d.Seed, d.Prefix, uint64(pass.Step))
	for row, id := range pass.IDs {
		key := keys.Uint64(uint64(id))
		d.firstKeys[row], d.secondKeys[row] = asKey(key), asKey(key>>32)
	}
	d.groups, d.out = rowGroups{pass.Rows(), d.width}, raw.Reuse(d.out, len(in))
	return d.apply(d.out, in)
}

func (d *dropout) Backward(_ Pass, _, outGrad, _ []float32) []float32 {
	if !d.InputGradient || d.rate == 0 {
		return outGrad
	}
	return d.apply(outGrad, outGrad)
}

func (d *dropout) apply(dst, src []float32) []float32 {
	d.dst, d.src = dst, src
	parallel.For(d.Threads, d.groups.count(), d.mask)
	return dst
}
