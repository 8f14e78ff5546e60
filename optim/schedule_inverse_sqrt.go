package optim

import "math"

func init() { RegisterSchedule("inverse_sqrt", inverseSqrt{}) }

type inverseSqrt struct{ inverse }

func (inverseSqrt) Summary() string { return "falls as 1/sqrt(k), for convex losses and transformers" }

func (s inverseSqrt) Rate(base float64, step, _ int64) float64 { return base / math.Sqrt(s.time(step)) }
