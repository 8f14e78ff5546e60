package e2e

import (
	"image/png"
	"os"
	"testing"

	"github.com/lockstep/lockstep/e2e/internal/harness"
)

type spread struct {
	Mean, Std float64
	N         int
}

type comparison struct {
	Variants []struct {
		Name    string
		Digests []string
		Errors  []string
		Loss    spread
		Samples spread `json:"samples_to_target"`
	}
}

func TestCompareRanksVariantsAndCountsALineSearchesSamples(t *testing.T) {
	sh := newShell(t)
	var got comparison
	sh.coord("compare", digits, "--json", "--dir", "out", "--workers", 1, "--seeds", "1,2", "--target", 0.5, sets("epochs=8"),
		"--optimizers", "sgd,adam", "--variant", "<search>={batch: full, optimizer: lbfgs}", "--variant", "wild={optimizer: {name: sgd, lr: 1e30}}").Decode(&got)
	if len(got.Variants) != 4 {
		t.Fatalf("got %+v", got)
	}
	sgd, adam, search, wild := got.Variants[0], got.Variants[1], got.Variants[2], got.Variants[3]
	if sgd.Loss.Mean < adam.Loss.Mean || sgd.Samples.N != 0 || adam.Samples.N != 2 || adam.Loss.Std == 0 || len(wild.Errors) != 2 {
		t.Errorf("got %+v", got)
	}
	const rows = 1438
	if passes := search.Samples.Mean * float64(search.Samples.N) / rows; passes < 4 || passes != float64(int(passes)) {
		t.Errorf("L-BFGS went over the data %v times", passes)
	}
	// Adam ran with its own default rate, and not with the job file's.
	sh.train(digits, sets("epochs=8", "optimizer=adam", "seed=2"), "--expect-digest", adam.Digests[1])

	picture, err := os.Open(sh.path("out", "loss.png"))
	harness.Check(t, err)
	defer func() { _ = picture.Close() }()
	_, err = png.Decode(picture)
	harness.Check(t, err)
	harness.WantPhrases(t, contents(t, sh.path("out"))[sh.path("out", "loss.svg")], "samples evaluated", "&lt;search&gt;")
}

func TestCompareVariesValuesOnACluster(t *testing.T) {
	c := newCluster(t, 1)
	c.serve(0)
	c.worker()
	table := c.coord("compare", digits, sets("steps=30"), "--optimizers", "sgd,adam", "--vary", "optimizer.lr=0.1,1e-2").Stdout()
	harness.WantPhrases(t, table, "sgd optimizer.lr=0.1", "adam optimizer.lr=1e-2", "EVAL ACCURACY", "loss.png")
	harness.WantPhrases(t, c.coord("status").Stdout(), "0 jobs")

	c.start("coord", "compare", digits, "--optimizers", "adam,sdg").Exits(2, `"sgd"`)
	c.start("coord", "compare", digits, "--variant", "x=3").Exits(2, "NAME=")
	c.start("coord", "compare", digits).Exits(2, "--optimizers")
}
