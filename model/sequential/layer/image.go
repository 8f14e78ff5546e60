package layer

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel/conv"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
)

// channelsLast is embedded in the Options of a layer that wants that Order.
type channelsLast struct{}

func (channelsLast) Order() Order { return ChannelsLast }

// image returns the size of the named layer's input, which must be an image.
func (at Place) image(name string) (conv.Image, error) {
	if len(at.Input) != 3 {
		return conv.Image{}, fmt.Errorf("%s takes images of shape [channels height width], but its input has the shape %v: put it before `flatten` or, for a table of pixels, give `shape` beside `table`",
			name, at.Input)
	}
	return conv.Image{Channels: at.Input[0], Height: at.Input[1], Width: at.Input[2]}, nil
}

func shapeOf(i conv.Image) []int { return []int{i.Channels, i.Height, i.Width} }

// rowOf returns one row of values that has so many numbers in each.
func rowOf(values []float32, row, width int) []float32 { return values[row*width:][:width] }

func orderOf(options Options) Order {
	if ordered, ok := options.(Ordered); ok {
		return ordered.Order()
	}
	return ChannelsFirst
}

// arrange puts the chain's output so far, which is the input of at, in an order.
func (c *Chain) arrange(at *Place, order Order) {
	last := len(at.Input) == 3 && order == ChannelsLast
	if order == AnyOrder || last == at.ChannelsLast {
		return
	}
	at.ChannelsLast = last
	lines, cols := at.Input[0], width(at.Input[1:])
	if !last {
		lines, cols = cols, lines
	}
	if min(lines, cols) > 1 {
		c.links = append(c.links, link{Layer: newReorder(*at, lines, cols)})
	}
}

// reorder transposes each row, as a matrix of so many lines and columns.
type reorder struct {
	Place
	lines, cols int
	out, inGrad []float32

	dst       []float32
	src       gemm.Matrix // the transpose of the first row, whose Data goes on to the others
	transpose func(row, thread int)
}

func newReorder(at Place, lines, cols int) *reorder {
	r, indexers := &reorder{Place: at, lines: lines, cols: cols}, make([]gemm.Indexer, max(at.Threads, 1))
	r.transpose = func(row, thread int) {
		src := r.src
		src.Data = rowOf(src.Data, row, lines*cols)
		indexers[thread].CopyMatrix(rowOf(r.dst, row, lines*cols), src.Cols, src)
	}
	return r
}

func (r *reorder) Shape() []int { return r.Input }
func (r *reorder) Scratch() int { return 2 * r.lines * r.cols }

func (r *reorder) Forward(pass Pass, _, in []float32) []float32 {
	r.out = raw.Reuse(r.out, len(in))
	r.dst, r.src = r.out, gemm.RowMajor(in, r.lines, r.cols).T()
	parallel.For(r.Threads, pass.Rows(), r.transpose)
	return r.out
}

func (r *reorder) Backward(pass Pass, _, outGrad, _ []float32) []float32 {
	if !r.InputGradient {
		return nil
	}
	r.inGrad = raw.Reuse(r.inGrad, len(outGrad))
	r.dst, r.src = r.inGrad, gemm.RowMajor(outGrad, r.cols, r.lines).T()
	parallel.For(r.Threads, pass.Rows(), r.transpose)
	return r.inGrad
}
