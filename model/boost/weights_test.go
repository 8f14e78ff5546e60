package boost

import (
	"testing"

	"github.com/lockstep/lockstep/model"
)

func TestAClassWeightCountsAsRepeatedRows(t *testing.T) {
	for _, classes := range []int{2, 3} {
		once := generate(600, classes, 12, 0, 0, 5)
		thrice := once
		for row, label := range once.labels {
			for range 2 * oneIf(label == 1) {
				thrice.inputs, thrice.labels = append(thrice.inputs, once.row(row)...), append(thrice.labels, label)
			}
		}
		d := once.dataset()
		d.Schema.Classes[1] = "rare"
		weighted := start(d, 2, keys{"max_depth": 2, "class_weight": keys{"rare": 3}}).train(t, 3)
		repeated := start(thrice.dataset(), 1, keys{"max_depth": 2}).train(t, 3)
		got := weighted.results()
		wantNear(t, "margin", got, repeated.results()[:len(got)], 1e-4)

		meanLoss := func(b *booster) []float64 {
			set := b.env.Data.Eval
			loss := must(b.Evaluate(nil, set, allRows(set.Rows()), make([]float32, set.Rows()*b.outputs)))
			return []float64{loss.Sum / loss.Weight}
		}
		wantNear(t, "loss", meanLoss(weighted), meanLoss(repeated), 1e-4)
	}
	if _, err := model.Decode(keys{"name": "boost", "loss": "mse", "class_weight": "balanced"}); err == nil {
		t.Error("a regression took class weights")
	}
}
