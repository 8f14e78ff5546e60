package rbm

import (
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	// sliceRows is the most rows of a shard that are held at once. The choice changes no bit.
	sliceRows  = 256
	floatBytes = 4
)

// contrast is the gradient under way: the statistics at the chains' ends, less those at the data.
type contrast struct {
	// The pairs have two rows for each row of data: its own, and then its chain's. The hidden
	// chances of the data are negated, so one product of the two gives the weight's gradient.
	visiblePairs, hiddenPairs gemm.Matrix
	bounds                    []int // of the shards, among the rows of the pairs

	products *gemm.Folder
	biases   vec.Stored // for each shard, both biases' gradients
	whole    vec.Stored // for each shard, all of its gradient, if a shard is long
}

func (m *machine) Scratch(shards, rows int) int64 {
	// A row takes the pairs, the Folder's copy of them, the sampler's numbers and the multiplier's copy.
	units := int64(m.visible + m.Hidden)
	floats := 3*sliceRows*units + int64(m.StatisticsLen())
	if rows <= sliceRows {
		return floatBytes * (floats + 6*int64(shards*rows)*units)
	}
	return floatBytes * (floats + 6*sliceRows*units + int64(shards)*int64(tensor.TotalLen(m.Parameters())))
}

// Gradient estimates that of the negative log-likelihood. The loss is the reconstruction error.
func (m *machine) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	clear(losses)
	m.sampler.parameters = m.split(weights)
	m.beginChains(batch)
	if slices.ContainsFunc(batch.Shards, func(shard []int) bool { return len(shard) > sliceRows }) {
		return m.gradientInSlices(len(weights), batch, losses), nil
	}
	m.sample(batch, losses, batch.Shards...)
	m.products.Reset(m.hiddenPairs.T(), m.visiblePairs, m.bounds)
	for s := range batch.Shards {
		biases := m.biases.Zeroed(s, m.Hidden+m.visible)
		m.addBiases(biases[:m.Hidden], biases[m.Hidden:], s)
	}
	return m, nil
}

func (m *machine) gradientInSlices(length int, batch model.Batch, losses []model.Loss) tensor.Folder {
	for s, shard := range batch.Shards {
		gradient := m.split(m.whole.Zeroed(s, length))
		for slice := range slices.Chunk(shard, sliceRows) {
			m.sample(batch, losses[s:], slice)
			m.sampler.multiplier.Mul(gradient.weight, m.hiddenPairs.T(), m.visiblePairs, gemm.Options{Continue: true})
			m.addBiases(gradient.hiddenBias, gradient.visibleBias, 0)
		}
	}
	return &m.whole
}

// sample fills the pairs for the shards' rows, and adds their reconstruction errors to losses.
func (m *machine) sample(batch model.Batch, losses []model.Loss, shards ...[]int) {
	s := m.sampler
	inputs, inputChances := m.load(batch, shards)
	s.up(inputChances, inputs)
	s.down()
	for i := range shards {
		addErrors(&losses[i], s.visible.chance, inputs, m.bounds[i]/2, m.bounds[i+1]/2)
	}
	for r := range inputChances.Rows {
		vec.Scale(row(inputChances, r), -1)
	}

	if m.Persistent {
		m.resumeChains(s.hidden.drawn.Data)
		s.down()
	}
	s.up(s.hidden.chance, s.visible.drawn)
	for range m.K - 1 {
		s.down()
		s.up(s.hidden.chance, s.visible.drawn)
	}
	if m.Persistent {
		m.keepChains(s.hidden.drawn.Data)
	}
}

// load gives the sampler a chain for each row, in the odd rows of the pairs, and returns their even rows.
func (m *machine) load(batch model.Batch, shards [][]int) (inputs, inputChances gemm.Matrix) {
	s := m.sampler
	s.streams, s.position, m.bounds = s.streams[:0], 0, append(m.bounds[:0], 0)
	for _, shard := range shards {
		for _, id := range shard {
			s.streams = append(s.streams, random.New(m.env.Seed, "gibbs", uint64(batch.Step), uint64(id)))
		}
		m.bounds = append(m.bounds, 2*len(s.streams))
	}
	rows := len(s.streams)
	m.visiblePairs, m.hiddenPairs = resized(m.visiblePairs, 2*rows, m.visible), resized(m.hiddenPairs, 2*rows, m.Hidden)
	s.visible.chance, s.hidden.drawn = resized(s.visible.chance, rows, m.visible), resized(s.hidden.drawn, rows, m.Hidden)
	inputs, s.visible.drawn = unpair(m.visiblePairs)
	inputChances, s.hidden.chance = unpair(m.hiddenPairs)
	for i, shard := range shards {
		for r := range shard {
			batch.Set.TrainingInputs(row(inputs, m.bounds[i]/2+r), shard[r:r+1], m.env.Seed, batch.Step)
		}
	}
	return inputs, inputChances
}

// unpair views the even rows of a matrix, and the odd ones.
func unpair(pairs gemm.Matrix) (even, odd gemm.Matrix) {
	even = pairs
	even.Rows, even.RowStride = pairs.Rows/2, 2*pairs.RowStride
	odd = even
	odd.Data = pairs.Data[min(pairs.RowStride, len(pairs.Data)):]
	return even, odd
}

// addBiases adds one shard of the pairs to the biases' gradients.
func (m *machine) addBiases(hidden, visible []float32, shard int) {
	for r := m.bounds[shard]; r < m.bounds[shard+1]; r += 2 {
		vec.Add(hidden, row(m.hiddenPairs, r))
		vec.Add(hidden, row(m.hiddenPairs, r+1))
		vec.Sub(visible, row(m.visiblePairs, r))
		vec.Add(visible, row(m.visiblePairs, r+1))
	}
}

// Fold implements tensor.Folder.
func (m *machine) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	tensor.Joined{Head: m.products, HeadLen: m.Hidden * m.visible, Tail: &m.biases}.Fold(sum, offset, shards, first)
}
