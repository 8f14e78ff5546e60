package rbm

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernel"
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/random"
)

// groupRows is how many rows a thread draws at a time.
const groupRows = 16

// parameters views the weights, or their gradient.
type parameters struct {
	weight                  gemm.Matrix // a row for each hidden unit
	hiddenBias, visibleBias []float32
}

// units is one side of the machine in many chains, a row for each.
type units struct {
	chance gemm.Matrix // of being on, given the other side
	drawn  gemm.Matrix // 0 or 1
}

// sampler runs Gibbs chains side by side. A chain's bits do not depend on the others.
type sampler struct {
	threads    int
	multiplier *gemm.Multiplier

	parameters
	hidden, visible units
	streams         []random.Stream // one for each chain

	// The draw in progress.
	side      units
	position  uint64 // in each stream
	drawGroup func(group, thread int)
}

func newSampler(threads int) *sampler {
	s := &sampler{threads: threads, multiplier: gemm.NewMultiplier(threads)}
	s.drawGroup = func(group, _ int) {
		for r := group * groupRows; r < min((group+1)*groupRows, len(s.streams)); r++ {
			drawn := row(s.side.drawn, r)
			fillNoise(drawn, s.streams[r], s.position)
			kernel.SigmoidDraw(row(s.side.chance, r), drawn)
		}
	}
	return s
}

// up draws the hidden units from the given visible ones, and leaves their chances in chance.
func (s *sampler) up(chance, visible gemm.Matrix) {
	s.multiplier.Mul(chance, visible, s.weight.T(), gemm.Options{Bias: s.hiddenBias})
	s.draw(units{chance, s.hidden.drawn})
}

// down draws the visible units from the hidden ones.
func (s *sampler) down() {
	s.multiplier.Mul(s.visible.chance, s.hidden.drawn, s.weight, gemm.Options{Bias: s.visibleBias})
	s.draw(s.visible)
}

// draw turns the side's logits into chances, and samples them with numbers that no draw before has used.
func (s *sampler) draw(side units) {
	s.side = side
	parallel.For(s.threads, (len(s.streams)+groupRows-1)/groupRows, s.drawGroup)
	s.position += uint64(side.drawn.Cols)
}

// fillNoise fills dst with numbers uniform in [1, 2), two from each number of the stream.
func fillNoise(dst []float32, stream random.Stream, position uint64) {
	const one, fractions = 0x3f800000_3f800000, 0x007fffff_007fffff
	for ; len(dst) >= 2; dst, position = dst[2:], position+1 {
		pair := stream.Uint64(position)&fractions | one
		dst[0], dst[1] = math.Float32frombits(uint32(pair)), math.Float32frombits(uint32(pair>>32))
	}
	if len(dst) == 1 {
		dst[0] = math.Float32frombits(uint32(stream.Uint64(position)&fractions | one))
	}
}

func row(m gemm.Matrix, r int) []float32 { return m.Data[r*m.RowStride:][:m.Cols] }

// resized returns a matrix of undefined numbers, in m's memory if that has room.
func resized(m gemm.Matrix, rows, cols int) gemm.Matrix {
	return gemm.RowMajor(raw.Reuse(m.Data, rows*cols), rows, cols)
}
