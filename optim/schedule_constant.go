package optim

func init() { RegisterSchedule("constant", constant{}) }

type constant struct{ endless }

func (constant) Summary() string                       { return "the optimizer's own rate throughout" }
func (constant) Rate(base float64, _, _ int64) float64 { return base }
