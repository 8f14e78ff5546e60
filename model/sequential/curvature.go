package sequential

import (
	"slices"

	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// curvatureRows is the most rows in a slice of a Hessian-vector product. Unlike
// a gradient's, its bits depend on the slices, so this is part of the numerics version.
const curvatureRows = 128

func (n *network) HasCurvature() bool { return n.curves != nil }

// CurvatureScratch counts a tangent and a second gradient beside each value.
func (n *network) CurvatureScratch(shards int) int64 {
	return int64(shards)*n.weightBytes + 3*curvatureRows*n.rowBytes
}

func (n *network) HessianVector(weights, v []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	n.beginTraining(batch, losses)
	for s, shard := range batch.Shards {
		product := n.stored.Zeroed(s, len(weights))
		for slice := range slices.Chunk(shard, curvatureRows) {
			outputs := n.forward(weights, batch.Set, losses[s:], slice)
			n.gradTangent = raw.Reuse(n.gradTangent, len(outputs))
			n.loss.Curve(n.gradTangent, outputs, n.curves.Tangent(n.pass, weights, v))
			n.curves.Backward(n.pass, weights, v, n.grad, n.gradTangent, product)
		}
	}
	return &n.stored, nil
}
