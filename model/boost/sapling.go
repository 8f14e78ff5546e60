package boost

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernel/histogram"
	"github.com/lockstep/lockstep/tensor/random"
)

// sapling is a tree that is being grown.
type sapling struct {
	output  int
	nodes   []node
	allowed []bool // the features that it may split on

	// A cell holds a gradient times gScale and a hessian times hScale. Both are powers of two.
	gScale, hScale float64
	rule           histogram.Rule // without a total
	eta, minGain   float64

	// For this worker's rows.
	slopes      []int64  // each row's cell, or 0 if the row is not in the tree's sample
	order       []uint16 // each chunk's rows, grouped by node
	chunkTotals []int64
}

// sow makes s the start of this round's tree for one output.
func (t *trainer) sow(s *sapling, output int) {
	// Alpha and gamma are in the label's own units, as in XGBoost, while the margins are scaled.
	unit := 1.0
	if t.kind == squaredError && t.env.Schema.LabelScale > 0 {
		unit = t.env.Schema.LabelScale
	}
	const roundingGain = 1e-6
	s.output, s.nodes = output, append(s.nodes[:0], node{feature: leaf})
	s.eta, s.minGain = t.Eta, max(t.Gamma/unit/unit, roundingGain/max(unit*unit, 1))
	s.gScale, s.hScale = scaleFor(t.sums[2+2*output]), scaleFor(t.sums[3+2*output])
	s.rule = histogram.Rule{
		MinHessian: int32(min(max(math.Ceil(t.MinChildWeight*s.hScale), 1), math.MaxInt32)),
		Lambda:     float32(t.Lambda * s.hScale),
		Alpha:      float32(min(t.Alpha/unit*s.gScale, math.MaxInt32)),
	}

	// Each feature is drawn with the chance that leaves exactly the number wanted.
	stream := random.New(t.env.Seed, "boost.columns", uint64(t.batch.Step), uint64(output))
	wanted := max(int(float32(t.ColsampleByTree*float64(len(s.allowed)))), 1)
	for i := range s.allowed {
		s.allowed[i] = int(stream.Uint64(uint64(i))%uint64(len(s.allowed)-i)) < wanted
		wanted -= int(oneIf(s.allowed[i]))
	}
}

// scaleFor returns the largest power of two that keeps a total of sizes below 2**30.
func scaleFor(total float64) float64 {
	_, exponent := math.Frexp(max(total, 0x1p-30))
	return math.Ldexp(1, 30-exponent)
}

// weigh returns the best leaf value for some rows, before shrinkage, and by how much it lowers twice the loss.
func (s *sapling) weigh(cell int64) (value, score float64) {
	g, h := float64(histogram.Gradient(cell)), histogram.Hessian(cell)
	shrunk := (math.Abs(g) - float64(s.rule.Alpha)) / s.gScale
	if shrunk <= 0 || h < s.rule.MinHessian {
		return 0, 0
	}
	size := shrunk * s.hScale / (float64(h) + float64(s.rule.Lambda))
	return math.Copysign(size, -g), float64(size * shrunk)
}

func (s *sapling) leafValue(cell int64) float32 {
	value, _ := s.weigh(cell)
	return float32(value * s.eta)
}

func (s *sapling) gain(total, left int64) float64 {
	_, whole := s.weigh(total)
	_, leftScore := s.weigh(left)
	_, rightScore := s.weigh(total - left)
	return leftScore + rightScore - whole
}

// canSplit reports whether some rows are heavy enough for two leaves.
func (s *sapling) canSplit(cell int64) bool { return histogram.Hessian(cell)/2 >= s.rule.MinHessian }
