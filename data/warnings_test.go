package data

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestWarnings(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table strings.Builder
	table.WriteString("row,outcome,same,hint,noise,flag,y,amount,cents\n")
	for row := range 400 {
		class, amount := []string{"a", "b", "rare"}[row/199], random.NormFloat64()
		fmt.Fprintf(&table, "%d,was %s,7,%f,%f,%d,%s,%f,%.0f\n", row, class, float64(row/199)+random.NormFloat64()/3, random.Float64(), random.IntN(2), class, amount, 100*amount)
	}
	spec := tableSpec(t, table.String())
	got := strings.Join(load(t, spec, Classification).Warnings(), "\n")
	for _, want := range []string{`no use: column "same"` + "\n", `alone: "row", "outcome";`, `well: class "rare" (2 of 400 rows);`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s\nlacks %s", got, want)
		}
	}
	spec.Train.Label, spec.Train.Ignore = "amount", []string{"same"}
	if got := load(t, spec, Regression).Warnings(); len(got) != 1 || !strings.Contains(got[0], `alone: "cents";`) {
		t.Errorf("for a quantity: %q", got)
	}
	digits := Spec{Train: Source{Table: "../examples/data/digits.csv.gz", Label: "digit", Shape: []int{8, 8}}}
	wantEqual(t, "sound data", load(t, digits, Classification).Warnings(), nil)
}
