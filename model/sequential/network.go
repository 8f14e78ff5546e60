package sequential

import (
	"math"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/sequential/layer"
	"github.com/lockstep/lockstep/model/sequential/loss"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/vec"
)

const (
	// longShard is the most rows in a slice. Past it, storing a shard's gradient costs little beside computing it.
	longShard = 256
	// sliceBytes bounds the activations of a slice, for very wide networks.
	sliceBytes = 64 << 20
	// gatherRows is how many rows a thread encodes at a time.
	gatherRows = 32
	floatBytes = 4
)

// network is a chain of layers and a loss.
type network struct {
	*layer.Traits
	chain   *layer.Chain
	loss    loss.Loss
	threads int

	inputs, outputs int   // numbers in a row
	rowBytes        int64 // held for each row of a pass
	weightBytes     int64
	sliceRows       int

	// Embeddings replace these two. The second is given a batch's rows in order.
	read              func(dst []float32, rows []int)
	takeInputGradient func([]float32)

	// The pass in progress.
	set       *data.Set
	rows      []int
	pass      layer.Pass
	in, grad  []float32
	rowLosses []float64
	gather    func(i, thread int)

	stored, statistics vec.Stored

	curves      *layer.Curves // nil if a layer has no second derivative
	gradTangent []float32
}

func newNetwork(chain *layer.Chain, judge loss.Loss, env model.Env) *network {
	n := &network{Traits: chain.Traits(), chain: chain, loss: judge, threads: env.Threads, inputs: env.Schema.Width(), outputs: chain.Shape()[0]}
	n.curves = layer.NewCurves(chain)
	n.rowBytes = floatBytes * int64(n.inputs+chain.Scratch()+n.outputs)
	n.weightBytes = floatBytes * int64(tensor.TotalLen(chain.Parameters()))
	n.sliceRows = int(min(longShard, max(1, sliceBytes/n.rowBytes)))
	n.read = func(dst []float32, rows []int) {
		if n.pass.Training {
			n.set.TrainingInputs(dst, rows, env.Seed, n.pass.Step)
		} else {
			n.set.Inputs(dst, rows)
		}
	}
	n.takeInputGradient = func([]float32) {}
	n.gather = func(i, _ int) {
		from, to := i*gatherRows, min((i+1)*gatherRows, len(n.rows))
		if chain.IDs() > 0 {
			n.set.Features(n.in[from*n.inputs:to*n.inputs], n.rows[from:to])
			return
		}
		n.read(n.in[from*n.inputs:to*n.inputs], n.rows[from:to])
	}
	return n
}

func (n *network) Parameters() []tensor.Info { return n.chain.Parameters() }
func (n *network) Outputs() int              { return n.outputs }
func (n *network) Init(weights []float32)    { n.chain.Init(weights) }

// plan picks between one pass over all shards, which holds every row's activations, and
// slices, which hold a gradient for each shard. The choice changes no bit.
func (n *network) plan(shards, rows int) (sliced bool, bytes int64) {
	inSlices := int64(shards)*n.weightBytes + int64(min(rows, n.longestSlice()))*n.rowBytes
	if rows <= longShard {
		if atOnce := int64(shards*rows) * n.rowBytes; atOnce <= inSlices+sliceBytes {
			return false, atOnce
		}
	}
	return true, inSlices
}

// longestSlice is the most rows of a slice in training. A shard that is normalized by its own statistics stays whole.
func (n *network) longestSlice() int {
	if n.StatisticsLen() > 0 {
		return math.MaxInt
	}
	return n.sliceRows
}

func (n *network) Scratch(shards, rows int) int64 {
	_, bytes := n.plan(shards, rows)
	return floatBytes*n.Held(shards) + max(bytes, int64(n.sliceRows)*n.rowBytes) // Evaluate reuses the buffers
}

func (n *network) Gradient(weights []float32, batch model.Batch, losses []model.Loss) (tensor.Folder, error) {
	longest := 0
	for _, shard := range batch.Shards {
		longest = max(longest, len(shard))
	}
	n.beginTraining(batch, losses)
	if sliced, _ := n.plan(len(batch.Shards), longest); sliced {
		return n.gradientInSlices(weights, batch, losses), nil
	}
	n.forward(weights, batch.Set, losses, batch.Shards...)
	n.takeInputGradient(n.chain.Backward(n.pass, weights, n.grad, nil))
	return n.chain, nil
}

func (n *network) beginTraining(batch model.Batch, losses []model.Loss) {
	clear(losses)
	for s := range batch.Shards {
		n.statistics.Zeroed(s, n.StatisticsLen())
	}
	n.pass.Training, n.pass.Step, n.pass.Statistics = true, batch.Step, n.statistics
}

func (n *network) gradientInSlices(weights []float32, batch model.Batch, losses []model.Loss) tensor.Folder {
	for s, shard := range batch.Shards {
		gradient := n.stored.Zeroed(s, len(weights))
		n.pass.Statistics = n.statistics[s:]
		for slice := range slices.Chunk(shard, n.longestSlice()) {
			n.forward(weights, batch.Set, losses[s:], slice)
			n.takeInputGradient(n.chain.Backward(n.pass, weights, n.grad, gradient))
		}
	}
	return &n.stored
}

func (n *network) Evaluate(weights []float32, set *data.Set, rows []int, outputs []float32) (_ model.Loss, err error) {
	defer option.Recover(&err, "model", "sequential") // a layer has no other way to fail
	if err := n.checkIDs(set, rows); err != nil {
		return model.Loss{}, err
	}
	var total [1]model.Loss
	n.pass.Training = false
	for slice := range slices.Chunk(rows, n.sliceRows) {
		outputs = outputs[copy(outputs, n.forward(weights, set, total[:], slice)):]
	}
	return total[0], nil
}

// forward returns the outputs for the shards' rows, and leaves their gradient in n.grad.
// It adds each row's loss to its shard's, in order, so slicing a shard changes no bit.
func (n *network) forward(weights []float32, set *data.Set, losses []model.Loss, shards ...[]int) []float32 {
	n.set, n.rows, n.pass.Bounds = set, n.rows[:0], append(n.pass.Bounds[:0], 0)
	for _, shard := range shards {
		n.rows = append(n.rows, shard...)
		n.pass.Bounds = append(n.pass.Bounds, len(n.rows))
	}
	rows := len(n.rows)
	n.pass.IDs = n.rows
	n.in, n.grad, n.rowLosses = raw.Reuse(n.in, rows*n.inputs), raw.Reuse(n.grad, rows*n.outputs), raw.Reuse(n.rowLosses, rows)
	parallel.For(n.threads, (rows+gatherRows-1)/gatherRows, n.gather)

	outputs := n.chain.Forward(n.pass, weights, n.in)
	n.loss.Compare(set, n.rows, outputs, n.rowLosses, n.grad)
	for s := range shards {
		for r := n.pass.Bounds[s]; r < n.pass.Bounds[s+1]; r++ {
			losses[s].Sum += n.rowLosses[r]
			losses[s].Weight += n.loss.Weight(r)
		}
	}
	return outputs
}
