package optim

func init() { RegisterSchedule("linear", linear{}) }

type linear struct{ finishing }

func (linear) Summary() string { return "falls in a line to min_lr as the job ends" }

func (s linear) Rate(base float64, step, length int64) float64 {
	return s.between(base, 1-float64(step)/float64(length))
}
