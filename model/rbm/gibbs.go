package rbm

import (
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
	streams         []random.Stream // of keys, one for each chain
	counters        []float32       // 0, 1, 2, ...: one for each unit of a side

	// The draw in progress.
	side      units
	position  uint64 // in each stream
	drawGroup func(group, thread int)
}

func newSampler(threads int) *sampler {
	s := &sampler{threads: threads, multiplier: gemm.NewMultiplier(threads)}
	s.drawGroup = func(group, _ int) {
		for r := group * groupRows; r < min((group+1)*groupRows, len(s.streams)); r++ {
			first, second := s.streams[r].Float32(s.position), s.streams[r].Float32(s.position+1)
			kernel.SigmoidDraw(row(s.side.chance, r), row(s.side.drawn, r), s.counters[:s.side.drawn.Cols], first, second)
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

// draw turns the side's logits into chances, and samples them with keys that no draw before has used.
func (s *sampler) draw(side units) {
	s.side = side
	for len(s.counters) < side.drawn.Cols {
		s.counters = append(s.counters, float32(len(s.counters)))
	}
	parallel.For(s.threads, (len(s.streams)+groupRows-1)/groupRows, s.drawGroup)
	s.position += 2
}

func row(m gemm.Matrix, r int) []float32 { return m.Data[r*m.RowStride:][:m.Cols] }

// resized returns a matrix of undefined numbers, in m's memory if that has room.
func resized(m gemm.Matrix, rows, cols int) gemm.Matrix {
	return gemm.RowMajor(raw.Reuse(m.Data, rows*cols), rows, cols)
}
