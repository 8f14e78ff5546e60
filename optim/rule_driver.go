package optim

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
)

const (
	// chunkLen weights, with their gradient and slots, fit in the first cache. Longer chunks overlap less with the wait for memory.
	chunkLen = 512
	// blockLen weights are one task for a thread. Norms are added block by
	// block, so changing either length changes tensor.Numerics.
	blockLen = 64 * chunkLen
	// maxGradientNorm counts as infinite, since the square of anything larger may overflow float32.
	maxGradientNorm = 1e19
	// spoiled replaces the count of updates in a state whose last update overflowed.
	spoiled = -1
)

var errOverflow = fmt.Errorf("the update made a weight or a slot that is %w: lower optimizer.lr or the weight decay", ErrNonfinite)

// block is a piece of one tensor, with what the latest pass found there.
type block struct {
	part               *part
	from, to           int
	rate               float64
	gradient2, weight2 float64 // sums of squares
	overflowed         bool
}

// lane is what one thread owns.
type lane struct {
	gradient, scratch [chunkLen]float32
	chunk             Chunk
}

// ruleDriver applies a Rule. A step passes once over the gradient, weights and slots,
// or twice for a PerTensor. Clipping by norm and penalties read the gradient once more, first.
type ruleDriver struct {
	rule     Rule
	schedule Schedule
	clip     Clip
	penalty  Penalty
	job      Job
	parts    []part
	size     int

	counterSlot              tensor.Info
	vectorSlots, scalarSlots []tensor.Info

	// Made by the first step.
	blocks  []block
	lanes   []*lane
	ahead   []float32
	whole   Tensor
	runTask func(i, thread int)

	// Of the step in progress.
	weights, gradient []float32
	vectors           [][]float32
	scalars           []float64
	count             int64
	mean, shrink      float64 // the factors of the gradient that average and clip it
	visit             func(*ruleDriver, *block, *lane)
}

func newRuleDriver(rule Rule, schedule Schedule, c Config, job Job, parts []part) *ruleDriver {
	d := &ruleDriver{
		rule: rule, schedule: schedule, clip: c.Clip, penalty: c.Penalty, job: job, parts: parts,
		size: tensor.TotalLen(job.Parameters), counterSlot: declare("updates", tensor.Int64, 1),
	}
	for _, name := range rule.Slots() {
		d.vectorSlots = append(d.vectorSlots, declare(name, tensor.Float32, d.size))
	}
	if counter, ok := rule.(Counter); ok {
		for _, name := range counter.Scalars() {
			d.scalarSlots = append(d.scalarSlots, declare(name, tensor.Float64, 1))
		}
	}
	d.job.Threads = min(job.Threads, 1+d.size/blockLen)
	return d
}

func (d *ruleDriver) slots() []tensor.Info {
	return slices.Concat(d.vectorSlots, d.scalarSlots, []tensor.Info{d.counterSlot})
}

func (d *ruleDriver) scratchLens() (ahead, whole int) {
	if _, ok := d.rule.(LookAhead); ok {
		ahead = d.size
	}
	if rule, ok := d.rule.(PerTensor); ok {
		for _, p := range d.parts {
			whole = max(whole, rule.Scratch(p.Info))
		}
	}
	return ahead, whole
}

func (d *ruleDriver) scratch() int64 {
	ahead, whole := d.scratchLens()
	return 4 * int64(ahead+whole+d.job.Threads*2*chunkLen)
}

func (d *ruleDriver) allocate() {
	for i := range d.parts {
		for from, to := range pieces(d.parts[i].from, d.parts[i].to, blockLen) {
			d.blocks = append(d.blocks, block{part: &d.parts[i], from: from, to: to})
		}
	}
	d.vectors, d.scalars = make([][]float32, len(d.vectorSlots)), make([]float64, len(d.scalarSlots))
	for range d.job.Threads {
		d.lanes = append(d.lanes, &lane{chunk: Chunk{Scalars: d.scalars, names: d.rule.Slots(), slots: d.vectors}})
	}
	ahead, whole := d.scratchLens()
	d.ahead, d.whole = raw.Make[float32](ahead), Tensor{Scratch: raw.Make[float32](whole), products: gemm.NewMultiplier(d.job.Threads)}
	d.runTask = func(i, thread int) { d.visit(d, &d.blocks[i], d.lanes[thread]) }
}

func (d *ruleDriver) step(ctx context.Context, state *tensor.State, weights []float32, objective Objective) (float64, error) {
	updates := values[int64](state, d.counterSlot)
	if updates[0] == spoiled {
		return 0, errOverflow
	}
	if d.lanes == nil {
		d.allocate()
	}
	d.weights, d.count = weights, updates[0]+1
	for i, slot := range d.vectorSlots {
		d.vectors[i] = values[float32](state, slot)
	}
	at := weights
	if _, ok := d.rule.(LookAhead); ok {
		d.eachBlock((*ruleDriver).lookAhead)
		at = d.ahead
	}
	evaluation, err := objective.Gradient(ctx, at)
	if err != nil {
		return 0, err
	}
	loss := evaluation.Loss / evaluation.Weight
	if !finite(loss) || !d.vet(evaluation) {
		return loss, errGradient
	}

	updates[0] = d.count
	d.advance(state)
	if _, ok := d.rule.(PerTensor); ok {
		d.eachBlock((*ruleDriver).direct)
		d.rescale()
	}
	d.eachBlock((*ruleDriver).update)
	// With a vetted gradient only an absurd rate or a faulty rule overflows. That cannot be undone, so it is final.
	if slices.ContainsFunc(d.blocks, func(b block) bool { return b.overflowed }) {
		updates[0] = spoiled
		return loss, errOverflow
	}
	return loss, nil
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// advance sets what all chunks of this update share.
func (d *ruleDriver) advance(state *tensor.State) {
	rate := rateAt(d.schedule, d.rule.Rate(), state.Step, d.job.Steps)
	for i := range d.blocks {
		d.blocks[i].rate = rate
	}
	if counter, ok := d.rule.(Counter); ok {
		for i, slot := range d.scalarSlots {
			d.scalars[i] = values[float64](state, slot)[0]
		}
		counter.Advance(d.scalars, d.count)
		for i, slot := range d.scalarSlots {
			if finite(d.scalars[i]) {
				values[float64](state, slot)[0] = d.scalars[i]
			}
		}
	}
}
