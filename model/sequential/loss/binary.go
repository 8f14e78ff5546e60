package loss

import (
	"fmt"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/raw"
)

// binary is nn.BCEWithLogitsLoss: the one output is the logit of the second class.
// That is cross-entropy with the first class's logit held at 0, except that
// PyTorch divides by the number of rows, whatever their weights.
type binary struct {
	rowsAlike
	pair                  *crossEntropy
	logits, along, slopes []float32 // two for each row
}

func newBinary(o Options, schema *data.Schema) (Loss, error) {
	if n := len(schema.Classes); n != 2 {
		return nil, option.At("loss", fmt.Errorf("%s needs two classes, but the labels have %d: use %s", binaryName, n, CrossEntropy))
	}
	pair, err := newCrossEntropy(o, schema)
	return &binary{pair: pair}, err
}

func (b *binary) Outputs() (int, string) { return 1, "row" }

func (b *binary) Compare(set *data.Set, rows []int, outputs []float32, losses []float64, grad []float32) {
	b.logits, b.slopes = afterZeros(b.logits, outputs), raw.Reuse(b.slopes, 2*len(rows))
	b.pair.Compare(set, rows, b.logits, losses, b.slopes)
	seconds(grad, b.slopes)
}

func (b *binary) Curve(dst, _, v []float32) {
	b.along = afterZeros(b.along, v)
	b.pair.Curve(b.slopes, b.logits, b.along)
	seconds(dst, b.slopes)
}

// afterZeros returns a pair (0, x) for each x, in the memory of pairs.
func afterZeros(pairs, xs []float32) []float32 {
	pairs = raw.Reuse(pairs, 2*len(xs))
	for i, x := range xs {
		pairs[2*i], pairs[2*i+1] = 0, x
	}
	return pairs
}

func seconds(dst, pairs []float32) {
	for i := range dst {
		dst[i] = pairs[2*i+1]
	}
}
