package model

// FirstOrder is a Model whose Gradient is not that of the loss that it reports,
// so no optimizer may search along a line or estimate curvature.
type FirstOrder interface {
	Model

	// WhyFirstOrder gives the reason, for the error that refuses such an optimizer.
	WhyFirstOrder() string
}

// Penalized is a Model with a penalty that depends on the whole batch, and so belongs to no shard.
type Penalized interface {
	Model

	// Penalize follows the sum of a Gradient, on every worker. It adds the penalty's gradient to
	// gradient and returns the penalty, both times weight, the total by which the sums will be divided.
	// The result must not depend on which shards the worker holds.
	Penalize(weights, gradient []float32, batch Batch, weight float64) float64
}
