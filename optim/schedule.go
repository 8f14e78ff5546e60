package optim

// Schedule is a learning-rate schedule's options: a struct that embeds [Warmup],
// tagged like a [Method].
type Schedule interface {
	// Summary says in one line what it is.
	Summary() string
	// Rate returns the rate at a step, given the optimizer's own. The step and
	// the job's length both count from the end of the warm-up, and step < length.
	Rate(base float64, step, length int64) float64
	// DependsOnLength says that Rate uses the length, so a finished job cannot be extended.
	DependsOnLength() bool

	warmup() int64
}

// Warmup is the option that every schedule has.
type Warmup struct {
	Steps int64 `json:"warmup" range:"[0,inf)" help:"steps over which the rate first rises in a line"`
}

func (w Warmup) warmup() int64 { return w.Steps }

func rateAt(s Schedule, base float64, step, length int64) float64 {
	warmup := s.warmup()
	if step < warmup {
		return base * float64(step+1) / float64(warmup)
	}
	return s.Rate(base, step-warmup, max(length, step+1)-warmup)
}

// endless is embedded by the schedules that ignore the job's length.
type endless struct{ Warmup }

func (endless) DependsOnLength() bool { return false }

// finishing is embedded by the schedules that fall to a floor as the job ends.
type finishing struct {
	Warmup
	MinLR float64 `json:"min_lr" range:"[0,inf)" help:"the rate at the end of the job"`
}

func (finishing) DependsOnLength() bool { return true }
func (f finishing) floor() float64      { return f.MinLR }

// between returns the rate that lies a share of the way from the floor up to base.
func (f finishing) between(base, share float64) float64 {
	return f.MinLR + float64((base-f.MinLR)*share)
}

// inverse is embedded by the schedules that fall as a power of time.
type inverse struct {
	endless
	Timescale float64 `json:"timescale" range:"[0,inf)" help:"steps in one unit of time; 0 means warmup, or 1 without one"`
}

// time is 1 at the end of the warm-up.
func (i inverse) time(step int64) float64 {
	scale := i.Timescale
	if scale == 0 {
		scale = float64(max(i.Steps, 1))
	}
	return 1 + float64(step)/scale
}
