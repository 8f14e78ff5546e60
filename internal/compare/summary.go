package compare

import (
	"slices"

	"gonum.org/v1/gonum/stat"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// smoothing is the share of the steps so far over which a mini-batch's noisy loss is averaged.
const smoothing = 0.1

// Run is one variant under one seed.
type Run struct {
	Seed          uint64
	StepsPerEpoch int64
	// Result is nil if the run failed, with Err.
	Result *pb.Result
	Err    error

	curve []*pb.Point
}

// See takes the run's events.
func (r *Run) See(event *pb.Event) {
	for _, point := range event.GetProgress().GetCurve() {
		// Steps that a fault made the job repeat count once.
		r.curve = append(slices.DeleteFunc(r.curve, func(p *pb.Point) bool { return p.Step >= point.Step }), point)
	}
}

// smoothed returns the curve with each loss averaged over the steps just before it.
// That window never exceeds an epoch, so a full batch's exact loss stays as it is.
func (r *Run) smoothed() []*pb.Point {
	smooth := make([]*pb.Point, len(r.curve))
	for i, p := range r.curve {
		from := p.Step - min(r.StepsPerEpoch, int64(smoothing*float64(p.Step)))
		var losses []float64
		for j := i; j == i || j >= 0 && r.curve[j].Step > from; j-- {
			losses = append(losses, r.curve[j].Loss)
		}
		smooth[i] = &pb.Point{Step: p.Step, Samples: p.Samples, Seconds: p.Seconds, Loss: stat.Mean(losses, nil)}
	}
	return smooth
}

// Outcome is a variant's runs, one for each seed.
type Outcome struct {
	Name string
	Runs []*Run
}

// Spread is the mean and the standard deviation of N values.
type Spread struct {
	Mean float64 `json:"mean"`
	Std  float64 `json:"std"`
	N    int     `json:"n"`
}

func spreadOf(values []float64) Spread {
	s := Spread{N: len(values)}
	if s.N > 1 {
		s.Mean, s.Std = stat.MeanStdDev(values, nil)
	} else if s.N == 1 {
		s.Mean = values[0]
	}
	return s
}

// Row sums up one variant over its seeds.
type Row struct {
	Name    string            `json:"name"`
	Seeds   []uint64          `json:"seeds"`
	Digests []string          `json:"digests"`
	Errors  []string          `json:"errors,omitempty"`
	Loss    Spread            `json:"loss"`
	Eval    map[string]Spread `json:"eval"`
	// Samples and Seconds are those taken to reach the target, by the seeds that did.
	Samples Spread `json:"samples_to_target"`
	Seconds Spread `json:"seconds_to_target"`
}

// Summarize returns a row for each variant.
func Summarize(outcomes []Outcome, target float64) []Row {
	rows := make([]Row, len(outcomes))
	for i, outcome := range outcomes {
		row := Row{Name: outcome.Name, Eval: map[string]Spread{}}
		var samples, seconds []float64
		eval := map[string][]float64{}
		for _, run := range outcome.Runs {
			row.Seeds, row.Digests = append(row.Seeds, run.Seed), append(row.Digests, run.Result.GetDigest())
			if run.Result == nil {
				row.Errors = append(row.Errors, run.Err.Error())
				continue
			}
			for name, value := range run.Result.Eval {
				eval[name] = append(eval[name], value)
			}
			curve := run.smoothed()
			if at := slices.IndexFunc(curve, func(p *pb.Point) bool { return p.Loss <= target }); at >= 0 {
				samples, seconds = append(samples, float64(curve[at].Samples)), append(seconds, curve[at].Seconds)
			}
		}
		for name, values := range eval {
			row.Eval[name] = spreadOf(values)
		}
		row.Loss, row.Samples, row.Seconds = spreadOf(outcome.finalLosses()), spreadOf(samples), spreadOf(seconds)
		rows[i] = row
	}
	return rows
}

func (o Outcome) finalLosses() (losses []float64) {
	for _, run := range o.Runs {
		if curve := run.smoothed(); run.Result != nil && len(curve) > 0 {
			losses = append(losses, curve[len(curve)-1].Loss)
		}
	}
	return losses
}

// DefaultTarget returns the lowest loss that more than half of the variants end at under every seed.
func DefaultTarget(outcomes []Outcome) float64 {
	var worst []float64
	for _, outcome := range outcomes {
		if losses := outcome.finalLosses(); len(losses) > 0 {
			worst = append(worst, slices.Max(losses))
		}
	}
	if len(worst) == 0 {
		return 0
	}
	slices.Sort(worst)
	return worst[len(worst)/2]
}
