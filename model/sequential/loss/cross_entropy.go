package loss

import (
	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// crossEntropy is nn.CrossEntropyLoss: the outputs are logits.
type crossEntropy struct {
	width     int
	classes   []int32
	logSumExp []float32
}

func (c *crossEntropy) Outputs() (int, string) { return c.width, "class" }

func (c *crossEntropy) Compare(set *data.Set, rows []int, outputs []float32, losses []float64, grad []float32) {
	c.classes, c.logSumExp = raw.Reuse(c.classes, len(rows)), raw.Reuse(c.logSumExp, len(rows))
	set.Classes(c.classes, rows)
	vec.Softmax(grad, outputs, c.width, c.logSumExp)
	for r, class := range c.classes {
		right := r*c.width + int(class)
		losses[r] = float64(c.logSumExp[r]) - float64(outputs[right])
		grad[right]--
	}
}
