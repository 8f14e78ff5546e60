package boost

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// booster is the model. All but its forest is derived from the forest and the data.
type booster struct {
	model.NoParameters
	options
	objective
	env    model.Env
	forest forest

	trainer *trainer // nil until the first step

	// Training evaluates the same rows after every round, so each remembers its margins and how many trees they hold.
	evalMargins []float32
	evalTrees   []int32

	margins []float32
	pass    pass
}

var (
	_ model.Stepper = (*booster)(nil)
	_ model.Ranker  = (*booster)(nil)
)

func (b *booster) Outputs() int { return b.outputs }

func (b *booster) Buffers() []model.Buffer {
	empty := forest{base: make([]float32, b.outputs)}
	var buffers []model.Buffer
	for _, t := range empty.tensors() {
		buffers = append(buffers, model.Buffer{Info: t.Info, Grows: t.Len() == 0})
	}
	return buffers
}

func (b *booster) InitBuffers(buffers []tensor.Tensor) {
	b.fillBase(forestIn(buffers).base, b.env.Schema.ClassCounts)
}

func (b *booster) UseBuffers(buffers []tensor.Tensor) error {
	f := forestIn(buffers)
	if err := f.compile(b.env.Schema); err != nil {
		return err
	}
	b.forest = f
	clear(b.evalTrees)
	if b.trainer != nil {
		b.trainer.marginsFit = false
	}
	return nil
}

func (b *booster) Step(ctx context.Context, batch model.Batch, ring tensor.Summer) (float64, []tensor.Tensor, error) {
	if b.trainer == nil {
		b.trainer = newTrainer(b, batch.Set)
	}
	next := b.forest // appending to the copy leaves the forest as it is
	loss, err := b.trainer.round(ctx, batch, ring, &next)
	if err != nil {
		return 0, nil, err
	}
	b.forest = next
	return loss, next.tensors(), nil
}

func (b *booster) Evaluate(_ []float32, set *data.Set, rows []int, outputs []float32) (model.Loss, error) {
	var loss model.Loss
	for rows := range slices.Chunk(rows, passRows) {
		margins := b.marginsOf(set, rows)
		b.pass.load(b.objective, set, rows)
		loss.Sum += b.loss(&b.pass, margins, b.pass.normalizers[:len(rows)])
		loss.Weight += b.totalWeight(&b.pass, len(rows))
		for k := range b.outputs {
			for i, margin := range margins.column(k) {
				outputs[i*b.outputs+k] = margin
			}
		}
		outputs = outputs[len(rows)*b.outputs:]
	}
	return loss, nil
}

// marginsOf returns the forest's outputs for at most passRows rows.
func (b *booster) marginsOf(set *data.Set, rows []int) columns {
	b.margins = raw.Reuse(b.margins, len(rows)*b.outputs)
	margins := columns{b.margins, len(rows), len(rows)}
	if b.env.Data == nil || set != b.env.Data.Eval {
		b.forest.predict(margins, set, rows, 0)
		return margins
	}
	if b.evalTrees == nil {
		b.evalMargins, b.evalTrees = make([]float32, set.Rows()*b.outputs), make([]int32, set.Rows())
	}
	known := b.evalTrees[rows[0]]
	for i, row := range rows {
		if b.evalTrees[row] != known {
			known = 0
		}
		for k, margin := range b.evalMargins[row*b.outputs:][:b.outputs] {
			b.margins[k*len(rows)+i] = margin
		}
	}
	b.forest.predict(margins, set, rows, int(known))
	for i, row := range rows {
		b.evalTrees[row] = int32(len(b.forest.roots))
		for k := range b.outputs {
			b.evalMargins[row*b.outputs+k] = b.margins[k*len(rows)+i]
		}
	}
	return margins
}

// Importance returns the total gain of each column's splits.
func (b *booster) Importance([]float32) []float64 {
	gains := make([]float64, b.env.Schema.Features())
	for node, feature := range b.forest.feature {
		if feature != leaf {
			gains[feature] += float64(b.forest.gain[node])
		}
	}
	return gains
}

// columns are a number for each output and each of some rows. One output's numbers are adjacent.
type columns struct {
	values       []float32
	rows, stride int
}

func (c columns) column(k int) []float32     { return c.values[k*c.stride:][:c.rows] }
func (c columns) slice(from, to int) columns { return columns{c.values[from:], to - from, c.stride} }
