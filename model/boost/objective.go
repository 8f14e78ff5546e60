package boost

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/portable"
	"github.com/lockstep/lockstep/tensor/vec"
)

// passRows is how many rows' losses are added at once. It is part of the numerics version.
const passRows = 512

// objective is the loss of a row's margins, with its first two derivatives.
type objective struct {
	kind    objectiveKind
	outputs int
	// classWeights multiply a row's loss. They are nil if all rows weigh 1.
	classWeights []float32
}

type objectiveKind int

const (
	squaredError objectiveKind = iota
	logistic                   // two classes: the one margin is the second's logit, and the first's is 0
	softmax
)

func newObjective(schema *data.Schema) objective {
	switch {
	case schema.Task == data.Regression:
		return objective{kind: squaredError, outputs: schema.Targets}
	case len(schema.Classes) == 2:
		return objective{kind: logistic, outputs: 1}
	}
	return objective{kind: softmax, outputs: len(schema.Classes)}
}

func (o objective) weight(class int) float64 {
	if o.classWeights == nil {
		return 1
	}
	return float64(o.classWeights[class])
}

// weigh multiplies one value for each loaded row by the row's weight.
func (o objective) weigh(p *pass, values []float32) {
	if o.classWeights != nil {
		vec.Mul(values, p.weights[:len(values)])
	}
}

// totalWeight returns that of so many loaded rows.
func (o objective) totalWeight(p *pass, rows int) float64 {
	if o.classWeights == nil {
		return float64(rows)
	}
	return vec.Sum(p.weights[:rows])
}

// fillBase turns zeros into the best constant margins. A regression's labels already have a mean of 0.
func (o objective) fillBase(base []float32, classCounts []int) {
	logCount := func(class int) float64 {
		return portable.Log(float64(float64(max(classCounts[class], 1)) * o.weight(class)))
	}
	switch {
	case o.kind == logistic && len(classCounts) == 2:
		base[0] = float32(logCount(1) - logCount(0))
	case o.kind == softmax && len(classCounts) == o.outputs:
		for class := range base {
			base[class] = float32(logCount(class))
		}
		vec.AddScalar(base, -float32(vec.Sum(base)/float64(len(base))))
	}
}

// pass holds the labels of at most passRows rows, and room to work on them.
type pass struct {
	rows    [passRows]int
	classes [passRows]int32
	targets []float32

	g, h, normalizers, weights [passRows]float32
}

func (p *pass) load(o objective, set *data.Set, rows []int) {
	if o.kind == squaredError {
		p.targets = raw.Reuse(p.targets, len(rows)*o.outputs)
		set.Targets(p.targets, rows)
	} else {
		set.Classes(p.classes[:], rows)
	}
	if o.classWeights != nil {
		for i, class := range p.classes[:len(rows)] {
			p.weights[i] = o.classWeights[class]
		}
	}
}

// span returns the rows from up to but not including to.
func (p *pass) span(from, to int) []int {
	rows := p.rows[:to-from]
	for i := range rows {
		rows[i] = from + i
	}
	return rows
}

// loss returns the total loss of the loaded rows. For classes, it sets normalizers to the logarithm of each row's sum of e**logit.
func (o objective) loss(p *pass, margins columns, normalizers []float32) (sum float64) {
	if o.kind == squaredError {
		for k := range o.outputs {
			misses, _ := o.slopes(p, k, margins.column(k), nil)
			sum += vec.SumSquares(misses)
		}
		return sum / float64(o.outputs)
	}
	top, total, term := normalizers, p.g[:margins.rows], p.h[:margins.rows]
	if o.kind == logistic {
		vec.ReLU(top, margins.column(0))
		vec.ScaleTo(total, top, -1)
		vec.Exp(total, total)
	} else {
		copy(top, margins.column(0))
		for k := 1; k < o.outputs; k++ {
			vec.Max(top, margins.column(k))
		}
		clear(total)
	}
	for k := range o.outputs {
		vec.SubTo(term, margins.column(k), top)
		vec.Exp(term, term)
		vec.Add(total, term)
	}
	vec.Log(total, total)
	vec.Add(normalizers, total)
	for i, class := range p.classes[:margins.rows] {
		if o.kind == logistic {
			term[i] = margins.values[i] * float32(class)
		} else {
			term[i] = margins.values[int(class)*margins.stride+i]
		}
	}
	vec.SubTo(term, normalizers, term)
	o.weigh(p, term)
	return vec.Sum(term)
}

// slopes returns the loaded rows' gradients and hessians for output k, as XGBoost defines them.
// Only softmax reads the normalizers.
func (o objective) slopes(p *pass, k int, margins, normalizers []float32) (g, h []float32) {
	g, h = p.g[:len(margins)], p.h[:len(margins)]
	class := int32(k)
	switch o.kind {
	case squaredError:
		for i, margin := range margins {
			g[i] = margin - p.targets[i*o.outputs+k]
		}
		vec.Fill(h, 1)
		return g, h
	case logistic:
		vec.Sigmoid(g, margins)
		vec.Fill(h, 1)
		class = 1
	case softmax:
		vec.SubTo(g, margins, normalizers)
		vec.Exp(g, g)
		vec.Clamp(g, 0, 1)
		vec.Fill(h, 2)
	}
	vec.SigmoidGrad(h, h, g)
	for i, actual := range p.classes[:len(g)] {
		g[i] -= float32(oneIf(actual == class))
	}
	o.weigh(p, g)
	o.weigh(p, h)
	return g, h
}

// oneIf compiles to no branch.
func oneIf(condition bool) int32 {
	if condition {
		return 1
	}
	return 0
}
