package model

import (
	"image"

	"github.com/lockstep/lockstep/data"
)

// Measured is a Model with metrics of its own, such as the accuracy of each token or a
// reconstruction error. Evaluations then call Measure in place of Evaluate.
type Measured interface {
	Model

	// Metrics names them, in lower case with underscores. The loss is not among them.
	Metrics() []string

	// Measure returns the rows' loss, and fills metrics with one Loss for each name. Like the
	// loss, a metric is the total of its Sums over the total of its Weights (rows, or tokens).
	// The result must not depend on earlier calls.
	Measure(weights []float32, set *data.Set, rows []int, metrics []Loss) (Loss, error)
}

// Ranker is a Model that knows how much each input matters to it.
type Ranker interface {
	Model

	// Importance returns a value of 0 or more, on any scale, for each of the
	// Schema's Columns, or for each value of a row if it has none.
	Importance(weights []float32) []float64
}

// Writer is a Model that continues a text.
type Writer interface {
	Model

	// Next fills logits, which has Outputs values, with those of the byte that follows text.
	// The text may be empty, or longer than the model's context.
	Next(weights []float32, text []byte, logits []float32) error
}

// Painter is a Model that can show what it has learned.
type Painter interface {
	Model

	// Paint draws it, such as its filters and some samples, which depend on the seed.
	Paint(weights []float32, seed uint64) (image.Image, error)
}
