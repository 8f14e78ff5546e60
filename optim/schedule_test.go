package optim_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/lockstep/lockstep/optim/internal/trial"
)

func TestSchedulesFollowTheirFormulas(t *testing.T) {
	const lr, warmup, length = 0.5, 10, 50
	for options, c := range map[string]struct {
		rate            func(k float64) float64
		dependsOnLength bool
	}{
		"constant":                       {func(float64) float64 { return lr }, false},
		"step, step_size: 7, gamma: 0.5": {func(k float64) float64 { return lr / math.Pow(2, math.Floor(k/7)) }, false},
		"exponential, gamma: 0.9":        {func(k float64) float64 { return lr * math.Pow(0.9, k) }, false},
		"linear, min_lr: 0.1":            {func(k float64) float64 { return lr - 0.4*k/40 }, true},
		"cosine, min_lr: 0.1":            {func(k float64) float64 { return 0.1 + 0.4*(1+math.Cos(math.Pi*k/40))/2 }, true},
		"inverse_time, timescale: 2":     {func(k float64) float64 { return lr * 2 / (2 + k) }, false},
		"inverse_sqrt":                   {func(k float64) float64 { return lr * math.Sqrt(warmup/(warmup+k)) }, false},
	} {
		keys := config(t, "optimizer: {name: sgd, lr: 0.5}, schedule: {warmup: 10, name: "+options+"}")
		if keys.DependsOnLength() != c.dependsOnLength {
			t.Errorf("%s: DependsOnLength is %v", options, !c.dependsOnLength)
		}
		job := vectorJob(1)
		job.Steps = length
		run := start(t, keys, job, []float32{0})
		for step := range length {
			want := lr * float64(step+1) / warmup
			if step >= warmup {
				want = c.rate(float64(step - warmup))
			}
			run.Weights[0] = 0
			steps(t, run, slope(-1), 1)
			if within := distance(run.Weights, []float64{want}) < 1e-7*want; !within {
				t.Errorf("%s: the rate of step %d is %g, want %g", options, step, run.Weights[0], want)
			}
		}
	}
}

// TestSGDReachesItsKnownRates fits the power of k at which the mean excess loss falls.
func TestSGDReachesItsKnownRates(t *testing.T) {
	const problems, batch = 400, 4 // each weight is a problem of its own, which makes the mean smooth
	for _, c := range []struct {
		schedule string
		power    float64
		gradient func(w, sample float64) float64
		excess   func(w float64) float64
	}{
		{ // The absolute error is convex, but not strongly: its mean over uniform samples is straight beyond them.
			"inverse_sqrt", -0.5,
			func(w, sample float64) float64 { return math.Copysign(1, w-sample) },
			func(w float64) float64 { return min(w*w, 1)/2 + max(math.Abs(w)-1, 0) },
		},
		{
			"inverse_time", -1,
			func(w, sample float64) float64 { return w - sample },
			func(w float64) float64 { return w * w / 2 },
		},
	} {
		source := rand.New(rand.NewPCG(3, 4))
		f := &trial.Function{Value: func(gradient, x []float64) (excess float64) {
			for i, w := range x {
				for range batch {
					gradient[i] += c.gradient(w, 2*source.Float64()-1) / batch
				}
				excess += c.excess(w) / problems
			}
			return excess
		}}
		from := make([]float32, problems)
		for i := range from {
			from[i] = 3
		}
		run := start(t, config(t, fmt.Sprintf("optimizer: {name: sgd, lr: 1}, schedule: {name: %s}", c.schedule)), vectorJob(problems), from)
		var logSteps, logExcess []float64
		for k := 16; k <= 4096; k *= 2 {
			steps(t, run, f, k-int(run.State.Step))
			logSteps, logExcess = append(logSteps, math.Log(float64(k))), append(logExcess, math.Log(f.Loss(run.Weights)))
		}
		// Theory gives these powers exactly, so the fit gets room for its own noise.
		_, power := stat.LinearRegression(logSteps, logExcess, nil, false)
		if fast := power < c.power+0.04; !fast {
			t.Errorf("%s: the error falls as k^%.3f, want k^%g", c.schedule, power, c.power)
		}
		t.Logf("%s: k^%.3f", c.schedule, power)
	}
}
