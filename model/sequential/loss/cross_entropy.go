package loss

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// crossEntropy is nn.CrossEntropyLoss: the outputs are logits.
//
// A row's loss is the sum over classes of target * -log(probability). Its targets
// are spread, plus own at the row's class, so they add up to mass and not to 1.
type crossEntropy struct {
	width             int
	weight, own, mass []float32 // for a row of each class
	spread            []float32 // nil without smoothing
	spreadSum         float64

	classes   []int32
	logSumExp []float32
}

func newCrossEntropy(o Options, schema *data.Schema) (*crossEntropy, error) {
	weight, err := o.ClassWeight.Of(schema)
	if err != nil {
		return nil, option.At("class_weight", err)
	}
	width := len(weight)
	c := &crossEntropy{width: width, weight: weight, own: make([]float32, width), mass: make([]float32, width)}
	vec.ScaleTo(c.own, weight, float32(1-o.LabelSmoothing))
	if o.LabelSmoothing > 0 {
		c.spread = make([]float32, width)
		vec.ScaleTo(c.spread, weight, float32(o.LabelSmoothing/float64(width)))
		c.spreadSum = vec.Sum(c.spread)
	}
	copy(c.mass, c.own)
	vec.AddScalar(c.mass, float32(c.spreadSum))
	return c, nil
}

func (c *crossEntropy) Outputs() (int, string) { return c.width, "class" }
func (c *crossEntropy) Weight(r int) float64   { return float64(c.weight[c.classes[r]]) }

func (c *crossEntropy) Compare(set *data.Set, rows []int, outputs []float32, losses []float64, grad []float32) {
	c.classes, c.logSumExp = raw.Reuse(c.classes, len(rows)), raw.Reuse(c.logSumExp, len(rows))
	set.Classes(c.classes, rows)
	vec.Softmax(grad, outputs, c.width, c.logSumExp)
	for r, class := range c.classes {
		logits, slope, logSumExp := outputs[r*c.width:][:c.width], grad[r*c.width:][:c.width], float64(c.logSumExp[r])
		losses[r] = float64(float64(c.own[class]) * (logSumExp - float64(logits[class])))
		if c.mass[class] != 1 {
			vec.Scale(slope, c.mass[class])
		}
		slope[class] -= c.own[class]
		if c.spread != nil {
			losses[r] += float64(c.spreadSum*logSumExp) - vec.Dot(c.spread, logits)
			vec.Sub(slope, c.spread)
		}
	}
}

// Curve uses the Hessian mass * (diag(p) - pp'), for the probabilities p.
func (c *crossEntropy) Curve(dst, outputs, v []float32) {
	vec.Softmax(dst, outputs, c.width, c.logSumExp)
	for r, class := range c.classes {
		p, along := dst[r*c.width:][:c.width], v[r*c.width:][:c.width]
		mean := float32(vec.Dot(p, along))
		for i := range p {
			p[i] *= c.mass[class] * (along[i] - mean)
		}
	}
}
