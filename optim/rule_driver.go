package optim

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	// chunkLen weights, with their gradient and slots, fit in a 32 KiB cache.
	chunkLen = 1024
	// blockLen weights are one task for a thread. Norms are added block by
	// block, so changing either length changes tensor.Numerics.
	blockLen = 32 * chunkLen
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
	chunk    Chunk
	gradient [chunkLen]float32
}

// ruleDriver applies a Rule. A step reads the gradient once to vet it, and then
// passes once over the weights and slots, or twice for a PerTensor.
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
	return 4 * int64(ahead+whole+d.job.Threads*chunkLen)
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

// pieces cuts a range at the multiples of size, so that only its first piece can be misaligned.
func pieces(from, to, size int) func(yield func(from, to int) bool) {
	return func(yield func(int, int) bool) {
		for from < to {
			end := min(to, from-from%size+size)
			if !yield(from, end) {
				return
			}
			from = end
		}
	}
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

func (d *ruleDriver) eachBlock(visit func(*ruleDriver, *block, *lane)) {
	d.visit = visit
	parallel.For(d.job.Threads, len(d.blocks), d.runTask)
}

// chunk points the lane's Chunk at a piece of a block.
func (d *ruleDriver) chunk(b *block, l *lane, from, to int) *Chunk {
	c := &l.chunk
	c.part, c.from, c.to, c.Rate, c.Count = b.part, from, to, b.rate, d.count
	c.Weights, c.Gradient, c.scale, c.finite = d.weights[from:to:to], nil, 1, false
	return c
}

func (d *ruleDriver) lookAhead(b *block, l *lane) {
	for from, to := range pieces(b.from, b.to, chunkLen) {
		d.rule.(LookAhead).Ahead(d.ahead[from:to], d.chunk(b, l, from, to))
	}
}

// vet reports whether the gradient is fit for use, and works out how to clip it.
func (d *ruleDriver) vet(evaluation Evaluation) bool {
	d.gradient, d.mean, d.shrink = evaluation.Gradient, 1/evaluation.Weight, 1
	d.eachBlock((*ruleDriver).measure)
	squares := 0.0
	for i := range d.blocks {
		squares += d.blocks[i].gradient2
	}
	norm := math.Sqrt(squares)
	if d.clip.Norm > 0 {
		d.shrink = min(1, d.clip.Norm/(norm+1e-6)) // as in PyTorch's clip_grad_norm_
	}
	return norm < maxGradientNorm
}

func (d *ruleDriver) penalized(b *block) bool { return d.penalty != Penalty{} && b.part.decays }

func (d *ruleDriver) measure(b *block, l *lane) {
	if !d.penalized(b) {
		b.gradient2 = vec.SumSquares(d.gradient[b.from:b.to]) * d.mean * d.mean
		return
	}
	b.gradient2 = 0
	for from, to := range pieces(b.from, b.to, chunkLen) {
		gradient := l.gradient[:to-from]
		d.average(gradient, b, from)
		b.gradient2 += vec.SumSquares(gradient)
	}
}

// average fills dst with the mean gradient from an offset on, penalized and clipped by norm.
func (d *ruleDriver) average(dst []float32, b *block, from int) {
	to := from + len(dst)
	vec.ScaleTo(dst, d.gradient[from:to], float32(d.mean*d.shrink))
	if !d.penalized(b) {
		return
	}
	at := d.weights[from:to]
	if len(d.ahead) > 0 {
		at = d.ahead[from:to]
	}
	if d.penalty.L2 > 0 {
		vec.AddScaled(dst, float32(d.penalty.L2*d.shrink), at)
	}
	if d.penalty.L1 > 0 {
		vec.AddScaledSign(dst, float32(d.penalty.L1*d.shrink), at)
	}
}

// prepare makes dst the chunk's gradient, as a rule is to see it.
func (d *ruleDriver) prepare(c *Chunk, b *block, dst []float32) {
	d.average(dst, b, c.from)
	if d.clip.Value > 0 {
		vec.Clamp(dst, -float32(d.clip.Value), float32(d.clip.Value))
	}
	c.Gradient = dst
}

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

func (d *ruleDriver) direct(b *block, l *lane) {
	b.gradient2, b.weight2 = 0, 0
	for from, to := range pieces(b.from, b.to, chunkLen) {
		c := d.chunk(b, l, from, to)
		d.prepare(c, b, d.gradient[from:to])
		d.rule.(PerTensor).Direct(c)
		b.gradient2 += vec.SumSquares(c.Gradient)
		b.weight2 += vec.SumSquares(c.Weights)
	}
}

func (d *ruleDriver) rescale() {
	for rest := d.blocks; len(rest) > 0; {
		p := rest[0].part
		n, weight2, direction2 := 0, 0.0, 0.0
		for ; n < len(rest) && rest[n].part == p; n++ {
			weight2 += rest[n].weight2
			direction2 += rest[n].gradient2
		}
		t := &d.whole
		t.Info, t.Decays, t.Direction = p.Info, p.decays, d.gradient[p.from:p.to]
		t.WeightNorm, t.DirectionNorm = math.Sqrt(weight2), math.Sqrt(direction2)
		factor := d.rule.(PerTensor).Rescale(t)
		for i := range rest[:n] {
			rest[i].rate *= factor
		}
		rest = rest[n:]
	}
}

func (d *ruleDriver) update(b *block, l *lane) {
	b.overflowed = false
	if rule, ok := d.rule.(fusedRule); ok && rule.fused() && !d.penalized(b) && d.clip.Value == 0 {
		c := d.chunk(b, l, b.from, b.to)
		c.Gradient, c.scale = d.gradient[b.from:b.to], float32(d.mean*d.shrink)
		d.apply(b, c)
		return
	}
	_, directed := d.rule.(PerTensor)
	for from, to := range pieces(b.from, b.to, chunkLen) {
		c := d.chunk(b, l, from, to)
		if directed {
			c.Gradient = d.gradient[from:to]
		} else {
			d.prepare(c, b, l.gradient[:to-from])
		}
		d.apply(b, c)
	}
}

func (d *ruleDriver) apply(b *block, c *Chunk) {
	d.rule.Update(c)
	if c.finite {
		return
	}
	b.keepFinite(c.Weights)
	for _, slot := range d.vectors {
		b.keepFinite(slot[c.from:c.to])
	}
}

// keepFinite wipes a chunk that overflowed, so that even a failed job's state holds only numbers.
func (b *block) keepFinite(chunk []float32) {
	if !vec.AllFinite(chunk) {
		clear(chunk)
		b.overflowed = true
	}
}
