package optim

func init() { RegisterSchedule("inverse_time", inverseTime{}) }

type inverseTime struct{ inverse }

func (inverseTime) Summary() string { return "falls as 1/k, for strongly convex losses" }

func (s inverseTime) Rate(base float64, step, _ int64) float64 { return base / s.time(step) }
