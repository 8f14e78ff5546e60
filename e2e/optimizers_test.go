package e2e

import (
	"slices"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
	"github.com/lockstep/lockstep/optim"
)

func TestEveryOptimizerKeepsItsDigestAcrossRingsKillsAndResumes(t *testing.T) {
	for _, name := range optim.Names() {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			// Small enough for a dense Hessian, with a line search that needs no lucky batch.
			job := sets("optimizer={name: "+name+"}", "model.layers=[{dense: 2}, tanh, {dense: 10}]", "batch=full", "data.holdout=0.9", "epochs=null", "steps=6")
			want := sh.train(digits, job, "--workers", 1)
			if want.Step != 6 {
				t.Fatalf("it stopped at step %d: %s", want.Step, want.Reason)
			}
			sh.train(digits, job, "--workers", 3, "--fault", "kill:worker=1,step=3,phase=reduce", "--expect-digest", want.Digest)
			sh.coord("run", digits, slices.Concat(job, sets("steps=3")), "--workers", 2)
			sh.coord("run", digits, job, "--workers", 8, "--expect-digest", want.Digest)
		})
	}
}

func TestOptimizersListsTheRegistry(t *testing.T) {
	sh := newShell(t)
	harness.WantPhrases(t, sh.coord("optimizers").Stdout(), append(optim.Names(), "scripted", "panic_at", "cosine")...)
	harness.WantPhrases(t, sh.coord("optimizers", "adam").Stdout(), "betas", "[0.9,0.999]")
	sh.start("coord", "optimizers", "adan").Exits(2, `"adam"`)
}
