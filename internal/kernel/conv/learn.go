package conv

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// patches are the tables of the weights' gradient. Its sums lie in one of two ways. Dense
// sums have a row for each weight of a filter, across the output channels. Sparse sums, which
// skip zeros in the output's gradient, have a row for each output channel, across its filter's lines.
type patches struct {
	corners   gemm.Table // of each output pixel's patch, in the padded input
	taps      gemm.Table // of each weight of a filter, from a corner
	outPixels gemm.Table

	denseRows, sparseRows gemm.Table
	line                  int     // the room for one line of a filter, in a row of sparse sums
	places                []int32 // of each weight of a filter, in such a row
}

func newPatches(s Shape, padded Image) patches {
	out, k := s.Out(), s.Kernel
	p := patches{
		corners: padded.grid(0, 0, out.Height, out.Width, s.Stride),
		taps: gemm.Grid(0, gemm.Axis{Count: padded.Channels, Step: 1},
			gemm.Axis{Count: k, Step: padded.at(1, 0)}, gemm.Axis{Count: k, Step: padded.at(0, 1)}),
		outPixels: out.grid(0, 0, out.Height, out.Width, 1),
		denseRows: gemm.Grid(0, gemm.Axis{Count: s.Filter(), Step: gemm.Padded(s.Channels)}),
		line:      gemm.Padded(k * padded.Channels),
	}
	p.sparseRows = gemm.Grid(0, gemm.Axis{Count: s.Channels, Step: k * p.line})
	for i := range s.Filter() {
		channel, y, x := i/(k*k), i/k%k, i%k
		p.places = append(p.places, int32(y*p.line+padded.at(0, x)+channel))
	}
	return p
}

// learning is one thread's sum of the weights' gradient.
type learning struct {
	gradient       []float32 // the rows of the output channels [from, from+channels)
	from, channels int
	resume         bool

	started, sparse bool
	sums, outGrad   []float32
}

// BeginLearning starts a sum of the weights' gradient for the output channels [from, to).
// If resume is set, it goes on from the numbers in gradient.
func (c *Conv) BeginLearning(thread int, gradient []float32, from, to int, resume bool) {
	l, filter := &c.threads[thread].learning, c.shape.Filter()
	l.gradient, l.from, l.channels, l.resume, l.started = gradient[from*filter:to*filter], from, to-from, resume, false
}

// Learn adds one image's terms to the sum.
func (c *Conv) Learn(thread int, in, outGrad []float32) {
	t, p, s := c.threads[thread], &c.patches, c.shape
	l := &t.learning
	byChannel := gemm.Matrix{Data: outGrad[l.from:], Rows: l.channels, Cols: p.corners.Len(), RowStride: 1, ColStride: s.Channels}
	if !l.started { // the first image stands for all
		c.start(t, c.worthSkipping(t, 0) && c.worthSkipping(t, t.Pack(byChannel)))
	} else if l.sparse {
		t.Pack(byChannel)
	}
	padded := c.forward.pad(&t.Indexer, &t.forward, in)
	if !l.sparse {
		if l.channels%gemm.Unit != 0 { // the last pixel's vector would end outside outGrad
			copy(once(&l.outGrad, len(outGrad)), outGrad)
			outGrad = l.outGrad
		}
		t.Mul(gemm.Rows{Data: l.sums, At: p.denseRows}, gemm.Rows{Data: padded, At: p.taps}, p.corners,
			gemm.Rows{Data: outGrad[l.from:], At: p.outPixels}, l.channels, nil)
		return
	}
	if !vec.AllFinite(in) {
		t.KeepZeros()
	}
	rows := p.sparseRows.Slice(0, l.channels)
	for y := range s.Kernel {
		for span := range ceilDiv(p.corners.Len(), gemm.SpanDepth) {
			t.AddSparse(gemm.Rows{Data: l.sums[y*p.line:], At: rows}, 0, span,
				gemm.Rows{Data: padded[c.forward.padded.at(y, 0):], At: p.corners}, s.Kernel*s.In.Channels)
		}
	}
}

func (c *Conv) worthSkipping(t *thread, density float64) bool {
	line, channels := c.shape.Kernel*c.shape.In.Channels, t.learning.channels
	return float64(channels)*t.SparseCost(c.patches.corners.Len(), line, density) < float64(line)*t.DenseCost(channels)
}

// start lays out the sums.
func (c *Conv) start(t *thread, sparse bool) {
	l, s := &t.learning, c.shape
	pitch, row := gemm.Padded(s.Channels), s.Kernel*c.patches.line
	l.started, l.sparse, l.sums = true, sparse, raw.Reuse(l.sums, max(s.Filter()*pitch, s.Channels*row))
	clear(l.sums)
	switch {
	case !l.resume:
	case sparse:
		c.eachFilter(l, func(filter, sums []float32) {
			for i, place := range c.patches.places {
				sums[place] = filter[i]
			}
		})
	default:
		t.CopyMatrix(l.sums, pitch, gemm.RowMajor(l.gradient, l.channels, s.Filter()).T())
	}
}

// EndLearning stores the sum in the gradient that BeginLearning was given.
func (c *Conv) EndLearning(thread int) {
	t, s := c.threads[thread], c.shape
	switch l := &t.learning; {
	case !l.started:
		if !l.resume {
			clear(l.gradient)
		}
	case l.sparse:
		c.eachFilter(l, func(filter, sums []float32) {
			for i, place := range c.patches.places {
				filter[i] = sums[place]
			}
		})
	default:
		t.CopyMatrix(l.gradient, s.Filter(), gemm.Matrix{Data: l.sums, Rows: l.channels, Cols: s.Filter(), RowStride: 1, ColStride: gemm.Padded(s.Channels)})
	}
}

// eachFilter visits each output channel's gradient beside its sparse sums.
func (c *Conv) eachFilter(l *learning, visit func(filter, sums []float32)) {
	sums := l.sums
	for filter := range slices.Chunk(l.gradient, c.shape.Filter()) {
		visit(filter, sums)
		sums = sums[c.shape.Kernel*c.patches.line:]
	}
}
