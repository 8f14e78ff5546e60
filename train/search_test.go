package train

import (
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/optim"
)

func TestSearchersHaveOneResultOnAnyRing(t *testing.T) {
	for _, entry := range optim.List() {
		for _, batch := range []string{"full", "19"} {
			if !entry.Searches {
				continue
			}
			f := newFixture(t, "model.layers=[{dense: 3}, tanh, {dense: 3}]", "optimizer={name: "+entry.Name+"}", "penalty={l2: 0.01}",
				"batch="+batch, "epochs=null", "steps=5")
			want := f.finish(1)
			if first, last := want.progress[0].Loss, want.outcome.Loss; batch == "full" && last > 0.9*first {
				t.Errorf("%s: the loss went from %g to %g", entry.Name, first, last)
			}
			workers := f.workers(3)
			paused := f.run(f.workers(1), 2).snapshot()
			for _, w := range workers {
				w.restore(paused)
			}
			f.wantSame(entry.Name+", resumed on three workers", f.run(workers, -1), want)
		}
	}
}

// The one-hot columns add up to the bias, so the Hessian is singular.
func TestNewtonFitsALinearModelInOneStep(t *testing.T) {
	linear := slices.Concat(regression, []string{"model.layers=[{dense: 1}]", "batch=full", "epochs=200"})
	newton := newFixture(t, append(linear, "optimizer={name: newton}")...).finish(3)
	lbfgs := newFixture(t, append(linear, "optimizer={name: lbfgs}")...).finish(1)
	for _, w := range []*worker{newton, lbfgs} {
		if !strings.HasPrefix(w.outcome.Reason, "converged") {
			t.Errorf("ended with %s", w.result())
		}
	}
	if got, least := newton.progress[1].Loss, lbfgs.outcome.Loss; got > least*1.0001 {
		t.Errorf("one step leaves a loss of %g, and L-BFGS ends at %g", got, least)
	}
}
