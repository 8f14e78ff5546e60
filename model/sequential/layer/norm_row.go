package layer

import (
	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/kernel/conv"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// stretchOf returns the numbers in a few pixels that divide an image evenly. Kernels take so many at a
// time, since sums over one narrow pixel after another would wait for each other. This fixes their order.
func stretchOf(in conv.Image) int {
	const enough, fewest = 256, 8 // numbers in a stretch, and stretches in an image
	pixels := max(1, min(enough/in.Channels, in.Pixels()/fewest))
	for in.Pixels()%pixels != 0 {
		pixels--
	}
	return pixels * in.Channels
}

// normRow is one row of a norm's pass, and a thread's room for a few stretches.
type normRow struct {
	*norm
	row  int
	room []float32
}

func (n *norm) eachRow(visit func(normRow)) func(group, thread int) {
	const slots = 4
	return func(i, thread int) {
		n.stretches[thread] = raw.Reuse(n.stretches[thread], slots*n.stretch)
		for r := n.groups.group(i); r.from < r.to; r.from++ {
			visit(normRow{n, r.from, n.stretches[thread]})
		}
	}
}

func (r normRow) image(values []float32) []float32 { return rowOf(values, r.row, r.groups.width) }
func (r normRow) line(sheet int) []float32         { return rowOf(r.sheets[sheet], r.row, r.channels) }

// repeated returns a stretch of a number for each channel, for which it may use a slot of the room.
func (r normRow) repeated(slot int, line []float32) []float32 {
	if r.stretch == r.channels {
		return line
	}
	stretch := rowOf(r.room, slot, r.stretch)
	kernel.FillRows(stretch, line, r.channels)
	return stretch
}

// beginSums returns a stretch of zeros to add to, which endSums adds up in the sheet.
func (r normRow) beginSums(slot, sheet int) []float32 {
	clear(r.line(sheet))
	return r.repeated(slot, r.line(sheet))
}

func (r normRow) endSums(sheet int, sums []float32) []float32 {
	if r.stretch != r.channels {
		kernel.AddRows(r.line(sheet), sums, r.channels)
	}
	return r.line(sheet)
}

func (r normRow) measure() {
	in, sums := r.image(r.in), r.beginSums(0, ownMeans)
	kernel.AddRows(sums, in, r.stretch)
	vec.Scale(r.endSums(ownMeans, sums), 1/float32(r.pixels))
	sums = r.beginSums(0, ownVariances)
	kernel.ChannelSpread(sums, in, r.repeated(1, r.line(ownMeans)), r.stretch)
	vec.Scale(r.endSums(ownVariances, sums), 1/float32(r.pixels))
}

func (r normRow) normalize() {
	kernel.ChannelNorm(r.image(r.out), r.image(r.in), r.repeated(0, r.line(means)), r.repeated(1, r.line(gains)), r.repeated(2, r.bias), r.stretch)
}

// sumGradient leaves the sums of outGrad, and of outGrad*(in - mean), in meanGrads and varianceGrads.
func (r normRow) sumGradient() {
	level, tilt := r.beginSums(0, meanGrads), r.beginSums(1, varianceGrads)
	kernel.ChannelSums(level, tilt, r.image(r.grad), r.image(r.in), r.repeated(2, r.line(means)), r.stretch)
	r.endSums(meanGrads, level)
	r.endSums(varianceGrads, tilt)
}

func (r normRow) findInputGradient() {
	kernel.ChannelNormGrad(r.image(r.grad), r.image(r.in),
		r.repeated(0, r.line(means)), r.repeated(1, r.line(gains)), r.repeated(2, r.line(tilts)), r.repeated(3, r.line(levels)), r.stretch)
}
