package optim

import (
	"math"

	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/tensor/vec"
)

// This file holds the passes of a ruleDriver's step, in their order.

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

func (d *ruleDriver) eachBlock(visit func(*ruleDriver, *block, *lane)) {
	d.visit = visit
	parallel.For(d.job.Threads, len(d.blocks), d.runTask)
}

// chunk points the lane's Chunk at a piece of a block.
func (d *ruleDriver) chunk(b *block, l *lane, from, to int) *Chunk {
	c := &l.chunk
	c.part, c.from, c.to, c.Rate, c.Count = b.part, from, to, b.rate, d.count
	c.Weights, c.Gradient, c.scale, c.finite = d.weights[from:to:to], nil, 1, false
	c.Scratch = l.scratch[:min(to-from, chunkLen)]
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
	// Squares may differ a little between workers, so it decides only far from the limit.
	if rough := math.Sqrt(evaluation.Squares) * d.mean; rough > 0 && rough < maxGradientNorm/2 && d.clip.Norm == 0 && d.penalty == (Penalty{}) {
		return true
	}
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
