package layer

import (
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

func init() {
	Register("relu", &function{apply: vec.ReLU, gradient: vec.ReLUGrad, slopeChange: reluSlopeChange, isReLU: true})
	Register("tanh", &function{apply: vec.Tanh, gradient: vec.TanhGrad, slopeChange: tanhSlopeChange})
	Register("sigmoid", &function{apply: vec.Sigmoid, gradient: vec.SigmoidGrad, slopeChange: sigmoidSlopeChange})
}

// function acts on each number alone, and its slope follows from its output.
type function struct {
	noOptions
	anyOrder
	apply    func(out, in []float32)
	gradient func(inGrad, outGrad, out []float32)
	// slopeChange is the derivative of the slope by the output. Newton's methods need it.
	slopeChange func(dst, out []float32)
	isReLU      bool
}

// chunk is how many numbers repay handing them to a thread.
const chunk = 16 << 10

func chunks(x []float32) int               { return (len(x) + chunk - 1) / chunk }
func chunkOf(x []float32, i int) []float32 { return x[i*chunk : min(len(x), (i+1)*chunk)] }

func (f *function) Build(at Place) (Layer, error) {
	a := &activation{Place: at, of: f}
	a.forward = func(i, _ int) { f.apply(chunkOf(a.out, i), chunkOf(a.in, i)) }
	a.backward = func(i, _ int) { f.gradient(chunkOf(a.grad, i), chunkOf(a.grad, i), chunkOf(a.out, i)) }
	return a, nil
}

type activation struct {
	Place
	of                *function
	fused             bool // the layer before has already applied the function
	in, out, grad     []float32
	forward, backward func(chunk, thread int)
}

// fuse lets a dense layer apply the ReLU that follows it.
func fuse(first, second Layer) {
	d, isDense := first.(*dense)
	if a, ok := second.(*activation); isDense && ok && a.of.isReLU {
		d.relu, a.fused = true, true
	}
}

func (a *activation) Shape() []int { return a.Input }

func (a *activation) Scratch() int {
	if a.fused {
		return 0
	}
	return width(a.Input)
}

func (a *activation) Forward(_ Pass, _, in []float32) []float32 {
	if a.fused {
		a.out = in
		return in
	}
	a.in, a.out = in, raw.Reuse(a.out, len(in))
	parallel.For(a.Threads, chunks(in), a.forward)
	return a.out
}

func (a *activation) Backward(_ Pass, _, outGrad, _ []float32) []float32 {
	if !a.InputGradient {
		return nil
	}
	a.grad = outGrad
	parallel.For(a.Threads, chunks(outGrad), a.backward)
	return outGrad
}
