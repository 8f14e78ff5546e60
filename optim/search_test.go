package optim_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize"
	"gonum.org/v1/gonum/optimize/functions"

	"github.com/lockstep/lockstep/optim"
	"github.com/lockstep/lockstep/optim/internal/trial"
)

var searchers = []string{"newton", "newton_cg", "dfp", "bfgs", "lbfgs"}

// leastSquares is the mean of (ax - b)^2 / 2 over rows with correlated columns.
type leastSquares struct {
	a *mat.Dense
	b *mat.VecDense
}

const samples, features = 200, 37

func newLeastSquares() leastSquares {
	source := rand.New(rand.NewPCG(1, 2))
	p := leastSquares{mat.NewDense(samples, features, nil), mat.NewVecDense(samples, nil)}
	for i := range samples {
		shared := source.NormFloat64()
		for j := range features {
			p.a.Set(i, j, (shared/2+source.NormFloat64())*(1+float64(j%3)))
		}
		p.b.SetVec(i, p.a.At(i, 0)-p.a.At(i, 1)/2+source.NormFloat64())
	}
	return p
}

func (p leastSquares) function() *trial.Function {
	back := func(dst []float64, r *mat.VecDense) {
		mat.NewVecDense(features, dst).MulVec(p.a.T(), r)
		floats.Scale(1.0/samples, dst)
	}
	var r mat.VecDense
	return &trial.Function{
		Value: func(gradient, x []float64) float64 {
			r.MulVec(p.a, mat.NewVecDense(features, x))
			r.SubVec(&r, p.b)
			back(gradient, &r)
			return mat.Dot(&r, &r) / 2 / samples
		},
		Product: func(dst, _, v []float64) {
			r.MulVec(p.a, mat.NewVecDense(features, v))
			back(dst, &r)
		},
	}
}

// solution solves the normal equations with gonum's Cholesky.
func (p leastSquares) solution(t *testing.T, l2 float64) []float64 {
	var normal mat.SymDense
	normal.SymOuterK(1, p.a.T())
	for i := range features {
		normal.SetSym(i, i, normal.At(i, i)+l2*samples)
	}
	var factor mat.Cholesky
	var right, x mat.VecDense
	right.MulVec(p.a.T(), p.b)
	if !factor.Factorize(&normal) || factor.SolveVecTo(&x, &right) != nil {
		t.Fatal("the normal equations are singular")
	}
	return x.RawVector().Data
}

// solve runs until the optimizer stops by itself, and returns its reason.
func solve(t *testing.T, keys string, f *trial.Function, from []float32) (*trial.Run, string) {
	t.Helper()
	run := start(t, config(t, keys), vectorJob(len(from)), from)
	steps(t, run, f, 1000)
	reason, stopped := run.Optimizer.Converged(&run.State)
	if !stopped {
		t.Errorf("%s did not stop", keys)
	}
	return run, reason
}

func TestNewtonSolvesLeastSquaresInOneStep(t *testing.T) {
	p := newLeastSquares()
	for keys, l2 := range map[string]float64{"": 0, ", penalty: {l2: 0.5}": 0.5} {
		run := start(t, config(t, "optimizer: {name: newton}"+keys), vectorJob(features), make([]float32, features))
		steps(t, run, p.function(), 1)
		miss := distance(run.Weights, p.solution(t, l2))
		if within := miss < 1e-6; !within {
			t.Errorf("with l2 = %g, one step ends %.2g from the solution", l2, miss)
		}
		t.Logf("l2 = %g: %.2g", l2, miss)
	}
}

func TestSearchersSolveLeastSquares(t *testing.T) {
	p := newLeastSquares()
	for _, name := range searchers {
		for keys, l2 := range map[string]float64{"": 0, ", penalty: {l2: 0.5}": 0.5} {
			run, reason := solve(t, "optimizer: {name: "+name+"}"+keys, p.function(), make([]float32, features))
			miss := distance(run.Weights, p.solution(t, l2))
			if within := miss < 1e-4; !within || !strings.HasPrefix(reason, "converged") {
				t.Errorf("%s%s ends %.2g from the solution: %s", name, keys, miss, reason)
			}
			t.Logf("%s%s: %.2g in %d steps", name, keys, miss, run.State.Step)
		}
	}
}

// One-hot columns add up to the bias, so the loss is flat along some directions, where a float32 gradient is only noise.
func TestSearchersDoNotRunOffAlongFlatDirections(t *testing.T) {
	p := newLeastSquares()
	for i := range samples {
		p.a.Set(i, 2, p.a.At(i, 3)+p.a.At(i, 4))
	}
	for _, name := range searchers {
		f, source := p.function(), rand.New(rand.NewPCG(3, 4))
		exact := f.Value
		f.Value = func(gradient, x []float64) float64 {
			loss := exact(gradient, x)
			for i := range gradient {
				gradient[i] += 1e-7 * source.NormFloat64()
			}
			return loss
		}
		run, _ := solve(t, "optimizer: {name: "+name+", tolerance_change: 0}", f, make([]float32, features))
		if far := distance(run.Weights, make([]float64, features)); far > 2 {
			t.Errorf("%s ends with a weight of %.3g", name, far)
		}
	}
}

// TestSearchersSolveTheLasso checks the conditions that only its solution meets.
func TestSearchersSolveTheLasso(t *testing.T) {
	const l1 = 0.1
	f := newLeastSquares().function()
	for _, name := range searchers {
		from := make([]float32, features)
		for i := range from {
			from[i] = float32(i%5-2) / 4
		}
		run, reason := solve(t, "optimizer: {name: "+name+"}, penalty: {l1: 0.1}", f, from)
		gradient, zeros := make([]float64, features), 0
		f.Value(gradient, trial.Widen(nil, run.Weights))
		for i, w := range run.Weights {
			miss := math.Abs(gradient[i] + math.Copysign(l1, float64(w)))
			if w == 0 {
				miss, zeros = math.Abs(gradient[i])-l1, zeros+1
			}
			if within := miss < 1e-3; !within {
				t.Errorf("%s: weight %d is %g, with a gradient of %g (%s)", name, i, w, gradient[i], reason)
			}
		}
		if zeros < 10 {
			t.Errorf("%s leaves only %d weights at zero", name, zeros)
		}
		t.Logf("%s: %d zeros in %d steps", name, zeros, run.State.Step)
	}
}

func rosenbrock() *trial.Function {
	return &trial.Function{
		Value: func(gradient, x []float64) float64 {
			functions.ExtendedRosenbrock{}.Grad(gradient, x)
			return functions.ExtendedRosenbrock{}.Func(x)
		},
		Product: func(dst, x, v []float64) {
			for i := range len(x) - 1 {
				dst[i] += (2+1200*x[i]*x[i]-400*x[i+1])*v[i] - 400*x[i]*v[i+1]
				dst[i+1] += 200*v[i+1] - 400*x[i]*v[i]
			}
		},
	}
}

func TestRosenbrockTakesFewEvaluations(t *testing.T) {
	peers := map[string]optimize.Method{"bfgs": &optimize.BFGS{}, "lbfgs": &optimize.LBFGS{}}
	// The Hessian at the second start is indefinite.
	for _, from := range [][]float32{{-1.2, 1}, {0, 2}, {-1.2, 1, -1.2, 1, -1.2, 1, -1.2, 1, -1.2, 1}} {
		for _, name := range searchers {
			f := rosenbrock()
			run, reason := solve(t, "optimizer: {name: "+name+"}", f, from)
			loss := f.Loss(run.Weights)
			if solved := loss < 1e-7; !solved && (len(from) == 2 || peers[name] != nil) { // more dimensions have a second minimum
				t.Errorf("%s from %v ends at a loss of %g: %s", name, from, loss, reason)
			}
			if peers[name] == nil {
				continue
			}
			// gonum is charged only until it is as low as we are, so its stricter stop costs it nothing.
			charged, reached := 0, false
			problem := optimize.Problem{Grad: functions.ExtendedRosenbrock{}.Grad, Func: func(x []float64) float64 {
				value := functions.ExtendedRosenbrock{}.Func(x)
				if !reached {
					charged, reached = charged+1, value <= loss
				}
				return value
			}}
			if _, err := optimize.Minimize(problem, trial.Widen(nil, from), nil, peers[name]); err != nil {
				t.Fatal(err)
			}
			if float64(f.Calls) > 1.5*float64(charged) {
				t.Errorf("%s from %v takes %d evaluations, and gonum %d", name, from, f.Calls, charged)
			}
			t.Logf("%s from %v: %d evaluations, gonum %d", name, from, f.Calls, charged)
		}
	}
}

func TestNewtonCopesWithASingularHessian(t *testing.T) {
	valley := &trial.Function{
		Value: func(gradient, x []float64) float64 {
			u := x[0] + x[1] - 1
			gradient[0], gradient[1] = u, u
			return u * u / 2
		},
		Product: func(dst, _, v []float64) { dst[0], dst[1] = v[0]+v[1], v[0]+v[1] },
	}
	run, _ := solve(t, "optimizer: {name: newton}", valley, []float32{3, 4, 5})
	if loss := valley.Loss(run.Weights); loss > 1e-12 || run.State.Step > 3 || run.Weights[2] != 5 {
		t.Errorf("ends at %v, with a loss of %g, after %d steps", run.Weights, loss, run.State.Step)
	}
}

// liar's gradient points the wrong way.
func liar() *trial.Function {
	return &trial.Function{
		Value: func(gradient, x []float64) float64 {
			gradient[0] = -x[0]
			return x[0] * x[0] / 2
		},
		Product: func(dst, _, v []float64) { dst[0] = v[0] },
	}
}

func TestAFailedLineSearchEndsWithAReason(t *testing.T) {
	for _, name := range searchers {
		run, reason := solve(t, "optimizer: {name: "+name+"}", liar(), []float32{3})
		if !strings.Contains(reason, "line search") || run.Weights[0] != 3 || run.State.Step != 1 {
			t.Errorf("%s ends at %v after %d steps: %s", name, run.Weights, run.State.Step, reason)
		}
	}
}

func TestOneBadMiniBatchEndsNothing(t *testing.T) {
	job := vectorJob(1)
	job.SameObjective = false
	run := start(t, config(t, "optimizer: {name: lbfgs}"), job, []float32{3})
	honest := &trial.Function{Value: func(gradient, x []float64) float64 {
		gradient[0] = 4 * x[0] * x[0] * x[0]
		return math.Pow(x[0], 4)
	}}
	steps(t, run, liar(), 9)
	steps(t, run, honest, 1)
	steps(t, run, liar(), 100)
	if run.State.Step != 20 || run.Weights[0] >= 3 {
		t.Errorf("ends at %v after %d steps, want one step of progress and then ten without", run.Weights, run.State.Step)
	}
}

func TestALineSearchBacksOutOfNonfiniteGround(t *testing.T) {
	for _, name := range searchers {
		strayed := false
		barrier := &trial.Function{
			Value: func(gradient, x []float64) float64 {
				strayed = strayed || x[0] <= 0
				gradient[0] = 10 - 1/x[0]
				return 10*x[0] - math.Log(x[0])
			},
			Product: func(dst, x, v []float64) { dst[0] = v[0] / (x[0] * x[0]) },
		}
		run, reason := solve(t, "optimizer: {name: "+name+"}", barrier, []float32{0.9})
		if within := distance(run.Weights, []float64{0.1}) < 1e-4; !within || !strayed {
			t.Errorf("%s ends at %v (%s); strayed: %v", name, run.Weights, reason, strayed)
		}
	}
}

func TestSearchersRefuseModelsThatTheyCannotTake(t *testing.T) {
	opaque := vectorJob(10_000)
	opaque.Curvature = false
	for _, c := range []struct {
		name string
		job  optim.Job
		want string
	}{
		{"newton", opaque, "use lbfgs"},
		{"newton_cg", opaque, "use lbfgs"},
		{"newton", vectorJob(250_000), "has 250000: use newton_cg or lbfgs"},
		{"bfgs", vectorJob(8193), "at most 8192 weights, but the model has 8193: use lbfgs"},
		{"dfp", vectorJob(1 << 40), "use lbfgs"},
	} {
		_, err := optim.New(config(t, "optimizer: {name: "+c.name+"}"), c.job)
		wantError(t, err, "optimizer: "+c.name, c.want)
	}
}
