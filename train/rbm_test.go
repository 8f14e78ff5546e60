package train

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/optim"
)

// The last batch has seven rows, so it is short and leaves a shard empty.
var rbmJob = []string{
	"data.train={table: train.csv, ignore: [color, kind, side, price], shape: [2, 2]}",
	"data.eval={table: eval.csv, ignore: [color, kind, side, price], shape: [2, 2]}",
	"model={rbm: {hidden: 7, k: 2}}",
}

func init() {
	variants["rbm"] = rbmJob
	variants["rbm, persistent"] = slices.Concat(rbmJob, []string{"model.persistent=true", "early_stop={patience: 2}"})
}

func TestPersistentChainsSurviveAbortsAndRestores(t *testing.T) {
	f := newFixture(t, variants["rbm, persistent"]...)
	failEachSum(t, f)
	restoreEachStep(f)
}

func TestAnRBMTakesFirstOrderOptimizersAlone(t *testing.T) {
	secondOrder, cache := []string{"bfgs", "dfp", "lbfgs", "newton", "newton_cg"}, newFixture(t).cache
	for _, name := range optim.Names() {
		sets := []string{"optimizer=" + name, "schedule=null", "epochs=1", "model.hidden=8"}
		spec, err := must(job.Load("../examples/rbm.yaml", sets)).Seal(t.Context(), cache, "")
		if slices.Contains(secondOrder, name) {
			if !strings.Contains(fmt.Sprint(err), "likelihood cannot be computed") {
				t.Errorf("%s: got %v", name, err)
			}
			continue
		}
		f := &fixture{TB: t, spec: must(spec, err), cache: cache, threads: 1}
		workers := f.workers(1)
		before := must(workers[0].evaluate(t.Context(), f.alone(), workers[0].weights()))["reconstruction_error"]
		if after := f.run(workers, -1).outcome.Metrics["reconstruction_error"]; !(0 < after && after < before) {
			t.Errorf("%s took the error from %v to %v", name, before, after)
		}
	}
}
