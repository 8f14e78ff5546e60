package train

import (
	"slices"
	"testing"
)

func init() {
	// The last batch has seven rows, so the flat batch norm meets shards of one row and of none.
	variants["convolution"] = []string{
		"data.train={table: train.csv, label: kind, ignore: [color, side, price], shape: [1, 2, 2]}",
		"data.eval={table: eval.csv, label: kind, ignore: [color, side, price], shape: [1, 2, 2]}",
		"data.augment={flip: true}",
		`model.layers=[{conv: {channels: 6, kernel: 2, padding: 1}}, switchable_norm, relu,
  {residual: [{conv: {channels: 6, kernel: 3, padding: 1}}, {group_norm: 2}, instance_norm]}, {max_pool: 2},
  flatten, {dense: 5}, batch_norm, {dropout: 0.2}, {dense: 3}]`,
	}
}

func TestRunningStatisticsAndDropoutSurviveAbortsAndRestores(t *testing.T) {
	f := newFixture(t, slices.Concat(variants["convolution"], []string{"early_stop={patience: 2}", "optimizer=lbfgs", "batch=full"})...)
	failEachSum(t, f)
	restoreEachStep(f)
}

func TestBatchNormLearnsFromShardsOfOneRow(t *testing.T) {
	f := seal(t, "../examples/digits.yaml", "model.layers=[{dense: 32}, batch_norm, relu, {dense: 10}]", "batch=8", "epochs=3")
	if accuracy := f.finish(1).outcome.Metrics["accuracy"]; accuracy < 0.9 {
		t.Errorf("the accuracy is %v", accuracy)
	}
}

func TestTheConvolutionalExampleLearnsDigits(t *testing.T) {
	if accuracy := seal(t, "../examples/digits-cnn.yaml", "epochs=3").finish(1).outcome.Metrics["accuracy"]; accuracy < 0.95 {
		t.Errorf("the accuracy is %v", accuracy)
	}
}
