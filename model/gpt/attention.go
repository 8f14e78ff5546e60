package gpt

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model/sequential/layer"
)

// attentionOptions builds all of a network's attention layers, which take turns with its heads.
type attentionOptions struct {
	heads, context int
	team           []head // one for each thread
}

func (o *attentionOptions) Build(at layer.Place) (layer.Layer, error) {
	if o.team == nil {
		o.team = make([]head, max(1, at.Threads))
	}
	a := &attention{attentionOptions: o, width: at.Input[0] / 3, gradientMemory: at.GradientMemory}
	a.scale = float32(1 / math.Sqrt(float64(a.width/o.heads)))
	a.forward = func(i, thread int) {
		a.team[thread].forward(a.part(a.in, i, 3), a.part(a.out, i, 1)[0], a.rowsOf(a.logSumExp, i), a.scale)
	}
	a.backward = func(i, thread int) {
		a.team[thread].backward(a.part(a.in, i, 3), a.part(a.inGrad, i, 3), a.part(a.out, i, 1)[0], a.part(a.outGrad, i, 1)[0], a.rowsOf(a.logSumExp, i), a.scale)
	}
	return a, nil
}

// attention is causal scaled dot-product attention. A row of its input is a token's query, key and value,
// each cut into heads. Each context rows are one sequence, and the last may be shorter.
type attention struct {
	*attentionOptions
	width          int
	scale          float32
	gradientMemory *layer.Memory

	// The pass in progress.
	tokens                   int
	in, out, outGrad, inGrad []float32
	logSumExp                []float32 // of each query's scores, which are not kept

	forward, backward func(i, thread int) // for one head of one sequence
}

func (a *attention) Shape() []int { return []int{a.width} }
func (a *attention) Scratch() int { return 4*a.width + a.heads }

func (a *attention) Forward(pass layer.Pass, _, in []float32) []float32 {
	a.tokens = pass.Rows()
	a.in, a.out, a.logSumExp = in, raw.Reuse(a.out, a.tokens*a.width), raw.Reuse(a.logSumExp, a.tokens*a.heads)
	a.eachHead(a.forward)
	return a.out
}

func (a *attention) Backward(_ layer.Pass, _, outGrad, _ []float32) []float32 {
	a.outGrad, a.inGrad = outGrad, a.gradientMemory.Or(a.inGrad, len(a.in))
	a.eachHead(a.backward)
	return a.inGrad
}

func (a *attention) eachHead(run func(i, thread int)) {
	parallel.For(len(a.team), (a.tokens+a.context-1)/a.context*a.heads, run)
}

// sequence returns the tokens that head i of the pass attends to.
func (a *attention) sequence(i int) (first, length int) {
	first = i / a.heads * a.context
	return first, min(a.context, a.tokens-first)
}

// part views head i of the pass, in values whose rows are so many vectors of the layer's width.
func (a *attention) part(values []float32, i, vectors int) (views [3]gemm.Matrix) {
	first, length := a.sequence(i)
	size, stride := a.width/a.heads, vectors*a.width
	for v := range vectors {
		views[v] = gemm.Matrix{Data: values[first*stride+v*a.width+i%a.heads*size:], Rows: length, Cols: size, RowStride: stride, ColStride: 1}
	}
	return views
}

// rowsOf returns head i's part of values that have a number for each query.
func (a *attention) rowsOf(values []float32, i int) []float32 {
	first, length := a.sequence(i)
	return values[first*a.heads+i%a.heads*length:][:length]
}
