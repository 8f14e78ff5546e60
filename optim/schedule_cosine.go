package optim

import (
	"math"

	"github.com/lockstep/lockstep/tensor/portable"
)

func init() { RegisterSchedule("cosine", cosine{}) }

type cosine struct{ finishing }

func (cosine) Summary() string { return "falls along half a cosine to min_lr as the job ends" }

func (s cosine) Rate(base float64, step, length int64) float64 {
	return s.between(base, (1+portable.Cos(math.Pi*float64(step)/float64(length)))/2)
}
