package optim_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/lockstep/lockstep/optim/internal/trial"
)

// plain is one tensor under a paper's rule, in float64.
type plain struct {
	shape      []int
	w, g, m, v []float64
	t          float64
	decays     float64 // 0 for the bias, else 1
}

func (p plain) momentum(lr, beta, decay float64, corrected bool) {
	if corrected {
		lr /= 1 - math.Pow(beta, p.t)
	}
	for i := range p.w {
		p.m[i] = beta*p.m[i] + (1-beta)*(p.g[i]+decay*p.decays*p.w[i])
		p.w[i] -= lr * p.m[i]
	}
}

// nesterov expects the gradient at w - beta*m.
func (p plain) nesterov(lr, beta, decay float64) {
	for i := range p.w {
		p.m[i] = beta*p.m[i] + lr*(p.g[i]+decay*p.decays*(p.w[i]-beta*p.m[i]))
		p.w[i] -= p.m[i]
	}
}

func (p plain) lars(lr, momentum, decay, trust float64) {
	decay *= p.decays
	local := trust * floats.Norm(p.w, 2) / (floats.Norm(p.g, 2) + decay*floats.Norm(p.w, 2))
	for i := range p.w {
		p.m[i] = momentum*p.m[i] + lr*local*(p.g[i]+decay*p.w[i])
		p.w[i] -= p.m[i]
	}
}

func (p plain) adamWDirection(beta1, beta2, eps, decay float64) []float64 {
	u := make([]float64, len(p.w))
	for i, g := range p.g {
		p.m[i] = beta1*p.m[i] + (1-beta1)*g
		p.v[i] = beta2*p.v[i] + (1-beta2)*g*g
		u[i] = p.m[i]/(1-math.Pow(beta1, p.t))/(math.Sqrt(p.v[i]/(1-math.Pow(beta2, p.t)))+eps) + decay*p.decays*p.w[i]
	}
	return u
}

func (p plain) lamb(lr, beta1, beta2, eps, decay float64) {
	u := p.adamWDirection(beta1, beta2, eps, decay)
	floats.AddScaled(p.w, -lr*floats.Norm(p.w, 2)/floats.Norm(u, 2), u)
}

// muon applies the iteration's polynomial to the singular values themselves.
func (p plain) muon(lr, adamLR, momentum, decay float64, nesterov bool, iterations int, scale func(rows, cols float64) float64) {
	if len(p.shape) == 1 {
		floats.AddScaled(p.w, -adamLR, p.adamWDirection(0.9, 0.999, 1e-8, decay))
		return
	}
	x := make([]float64, len(p.w))
	for i, g := range p.g {
		p.m[i] = momentum*p.m[i] + g
		if x[i] = p.m[i]; nesterov {
			x[i] = g + momentum*p.m[i]
		}
	}
	var svd mat.SVD
	svd.Factorize(mat.NewDense(p.shape[0], p.shape[1], x), mat.SVDThin)
	values := svd.Values(nil)
	for i := range values {
		s := values[i] / floats.Norm(x, 2)
		for range iterations {
			s *= 3.4445 - 4.7750*s*s + 2.0315*s*s*s*s
		}
		values[i] = s
	}
	var u, v, orthogonal mat.Dense
	svd.UTo(&u)
	svd.VTo(&v)
	orthogonal.Product(&u, mat.NewDiagDense(len(values), values), v.T())
	floats.Scale(1-lr*decay*p.decays, p.w)
	floats.AddScaled(p.w, -lr*scale(float64(p.shape[0]), float64(p.shape[1])), orthogonal.RawMatrix().Data)
}

func TestFollowsThePapers(t *testing.T) {
	original := func(rows, cols float64) float64 { return math.Sqrt(max(1, rows/cols)) }
	matchRMS := func(rows, cols float64) float64 { return 0.2 * math.Sqrt(max(rows, cols)) }
	for _, c := range []struct {
		options string
		ahead   float64
		rule    func(plain)
	}{
		{"momentum", 0, func(p plain) { p.momentum(0.01, 0.9, 0, false) }},
		{"momentum, lr: 0.03, beta: 0.7, bias_correction: true, weight_decay: 0.2", 0, func(p plain) { p.momentum(0.03, 0.7, 0.2, true) }},
		{"nesterov", 0.9, func(p plain) { p.nesterov(0.001, 0.9, 0) }},
		{"nesterov, lr: 0.02, beta: 0.6, weight_decay: 0.2", 0.6, func(p plain) { p.nesterov(0.02, 0.6, 0.2) }},
		{"lars, lr: 0.5", 0, func(p plain) { p.lars(0.5, 0.9, 0, 0.001) }},
		{"lars, momentum: 0.5, weight_decay: 0.2, trust_coefficient: 0.002", 0, func(p plain) { p.lars(1, 0.5, 0.2, 0.002) }},
		{"lamb", 0, func(p plain) { p.lamb(0.001, 0.9, 0.999, 1e-6, 0.01) }},
		{"lamb, lr: 0.004, betas: [0.5, 0.8], eps: 0.01, weight_decay: 0.3", 0, func(p plain) { p.lamb(0.004, 0.5, 0.8, 0.01, 0.3) }},
		{"muon", 0, func(p plain) { p.muon(0.001, 0.001, 0.95, 0.1, true, 5, original) }},
		{
			"muon, lr: 0.004, adamw: {lr: 0.002}, momentum: 0.6, weight_decay: 0.5, nesterov: false, ns_steps: 2, adjust_lr_fn: match_rms_adamw",
			0, func(p plain) { p.muon(0.004, 0.002, 0.6, 0.5, false, 2, matchRMS) },
		},
	} {
		// The larger bowl spreads one tensor over several chunks and threads.
		for columns, count := range map[int]int{7: 100, 12_001: 3} {
			job, weights, bowl := trial.Bowl(columns)
			job.Threads = 2
			run := start(t, config(t, "no_decay: [bias], optimizer: {name: "+c.options+"}"), job, weights)
			steps(t, run, bowl, count)

			n := len(weights)
			w, m, v := trial.Widen(nil, weights), make([]float64, n), make([]float64, n)
			for step := range count {
				g, from := make([]float64, n), 0
				bowl.Value(g, floats.AddScaledTo(make([]float64, n), w, -c.ahead, m))
				for _, info := range job.Parameters {
					to := from + info.Len()
					c.rule(plain{info.Shape, w[from:to], g[from:to], m[from:to], v[from:to], float64(step + 1), float64(len(info.Shape) - 1)})
					from = to
				}
			}
			miss := distance(run.Weights, w)
			if within := miss < 3e-6; !within {
				t.Errorf("%s is %.2g from its paper after %d steps", c.options, miss, count)
			}
			t.Logf("%s: %.2g after %d steps", c.options, miss, count)
		}
	}
}
