package conv

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/tensor/vec"
)

// Pooled returns the size of an image after pooling. Pixels that fill no square are dropped.
func (i Image) Pooled(side int) Image { return Image{i.Channels, i.Height / side, i.Width / side} }

// Pool reduces each square of pixels to one. It copies the same tap of every square to a
// plane, and works on whole planes. Calls that name different threads may overlap.
type Pool struct {
	in, out         Image
	side            int
	corners, pixels gemm.Table
	threads         []*poolThread
}

type poolThread struct {
	gemm.Indexer
	plane []float32
}

// NewPool returns a Pool of squares with the given side, for so many threads.
func NewPool(in Image, side, threads int) *Pool {
	out := in.Pooled(side)
	p := &Pool{in: in, out: out, side: side, corners: in.grid(0, 0, out.Height, out.Width, side), pixels: out.grid(0, 0, out.Height, out.Width, 1)}
	for range max(threads, 1) {
		p.threads = append(p.threads, new(poolThread))
	}
	return p
}

func (p *Pool) plane(thread int) []float32 {
	return once(&p.threads[thread].plane, p.out.Len())[:p.out.Len()]
}

func (p *Pool) tap(image []float32, tap int) gemm.Rows {
	return gemm.Rows{Data: image[p.in.at(tap/p.side, tap%p.side):], At: p.corners}
}

func (p *Pool) read(thread int, plane, image []float32, tap int) []float32 {
	p.threads[thread].Copy(gemm.Rows{Data: plane, At: p.pixels}, p.tap(image, tap), p.in.Channels)
	return plane
}

func (p *Pool) write(thread int, image, plane []float32, tap int) {
	if tap == 0 && p.out.Len()*p.side*p.side != len(image) {
		clear(image)
	}
	p.threads[thread].Copy(p.tap(image, tap), gemm.Rows{Data: plane, At: p.pixels}, p.in.Channels)
}

// Max sets out to the largest number of each square, and winners to its tap. As in PyTorch, the first wins a tie and a NaN always wins.
func (p *Pool) Max(thread int, out, winners, in []float32) {
	p.read(thread, out, in, 0)
	clear(winners)
	for tap := 1; tap < p.side*p.side; tap++ {
		kernel.Challenge(out, winners, p.read(thread, p.plane(thread), in, tap), float32(tap))
	}
}

// MaxBackward gives each square's gradient to its winner.
func (p *Pool) MaxBackward(thread int, inGrad, winners, outGrad []float32) {
	plane := p.plane(thread)
	for tap := range p.side * p.side {
		kernel.Award(plane, winners, outGrad, float32(tap))
		p.write(thread, inGrad, plane, tap)
	}
}

// Mean sets out to the mean of each square.
func (p *Pool) Mean(thread int, out, in []float32) {
	p.read(thread, out, in, 0)
	for tap := 1; tap < p.side*p.side; tap++ {
		vec.Add(out, p.read(thread, p.plane(thread), in, tap))
	}
	vec.Scale(out, 1/float32(p.side*p.side))
}

// MeanBackward shares out each square's gradient.
func (p *Pool) MeanBackward(thread int, inGrad, outGrad []float32) {
	plane := p.plane(thread)
	vec.ScaleTo(plane, outGrad, 1/float32(p.side*p.side))
	for tap := range p.side * p.side {
		p.write(thread, inGrad, plane, tap)
	}
}
