package boost

import (
	"context"
	"math"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/kernel/histogram"
	"github.com/lockstep/lockstep/internal/parallel"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// trainer is one worker's means of adding a round to a forest.
type trainer struct {
	options
	objective
	*layout
	plan    plan
	env     model.Env
	set     *data.Set
	threads []*thread

	// This worker's share, which changes with the ring.
	held, shards tensor.Run // those that it holds, and those whose rows it works on
	ownBlocks    tensor.Run // those that it searches
	firstRow     int
	matrix       matrix
	margins      columns   // for softmax, the normalizers are one more column
	marginsFit   bool      // they are those of the forest
	spills       [3]*spill // behind the bins, the margins and the saplings' slopes

	// The round under way.
	batch     model.Batch
	sums      []float64 // the loss, its weight, then each output's sizes of gradients and hessians
	sumTerms  [][]float64
	saplings  []*sapling
	growing   []*sapling
	growth    growth
	exchange  exchange
	nodeQueue []int32

	// Bound once, since a closure passed to parallel.For is allocated.
	tasks struct{ measure, quantize, count, examine, route func(task, thread int) }
}

// thread is one thread's scratch.
type thread struct {
	cells [histogram.Cells]int64
	pass
	rights [chunkRows]uint16
	ranked []uint64
	sides  [lanes][histogram.Bins]uint8
}

func newTrainer(b *booster, set *data.Set) *trainer {
	t := &trainer{options: b.options, objective: b.objective, env: b.env, set: set, spills: [...]*spill{{}, {}, {}}}
	for range max(b.env.Threads, 1) {
		t.threads = append(t.threads, new(thread))
	}
	t.layout = newLayout(b.env.Schema, set, b.MaxBin, len(t.threads))
	t.plan = newPlan(set.Rows(), t.cells, t.outputs, t.MaxDepth)
	t.sums = make([]float64, 2+2*t.outputs)
	t.tasks.measure, t.tasks.quantize, t.tasks.count, t.tasks.examine, t.tasks.route = t.measure, t.quantize, t.count, t.examine, t.route
	return t
}

func (t *trainer) each(tasks int, task func(task, thread int)) {
	parallel.For(len(t.threads), tasks, task)
}

// round appends one tree for each output to f, and returns the mean loss before that.
func (t *trainer) round(ctx context.Context, batch model.Batch, ring tensor.Summer, f *forest) (float64, error) {
	t.batch = batch
	if err := t.takeShare(ctx, ring); err != nil {
		return 0, err
	}
	if !t.marginsFit {
		if err := t.rebuildMargins(ctx, f); err != nil {
			return 0, err
		}
	}
	t.each(t.shards.Len(), t.tasks.measure)
	terms := t.sumTerms[t.held.From-t.shards.From : t.held.To-t.shards.From]
	if err := ring.Sum(ctx, batch.Step, tensor.Vector{Float64: t.sums}, tensor.Terms{Float64: terms}); err != nil {
		return 0, err
	}
	loss := t.sums[0] / t.sums[1]
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return loss, nil // the caller fails the job
	}

	t.marginsFit = false // leaves enter them one by one
	for first := 0; first < t.outputs; first += t.plan.trees {
		t.growing = t.saplings[:min(t.plan.trees, t.outputs-first)]
		for i, s := range t.growing {
			t.sow(s, first+i)
		}
		t.each(t.matrix.chunks()*len(t.growing), t.tasks.quantize)
		if err := t.grow(ctx, ring); err != nil {
			return 0, err
		}
		for _, s := range t.growing {
			t.nodeQueue = f.plant(s.nodes, t.nodeQueue)
		}
	}
	t.marginsFit = true
	return loss, f.compile(t.env.Schema)
}

// takeShare makes room for the work that goes with the shards held, and bins rows that are new to this worker.
func (t *trainer) takeShare(ctx context.Context, ring tensor.Summer) error {
	held, total := ring.Shards()
	if held == t.held {
		return nil
	}
	t.held, t.growth = tensor.Run{}, growth{}
	shards := held
	t.ownBlocks = tensor.Run{To: len(t.blocks)}
	if t.plan.byColumns {
		shards = tensor.Run{To: total}
		t.ownBlocks = tensor.Run{From: len(t.blocks) * held.From / total, To: len(t.blocks) * held.To / total}
	}
	if shards != t.shards {
		t.shards = tensor.Run{}
		if err := t.takeRows(ctx, t.shardStart(shards.From), t.shardStart(shards.To)); err != nil {
			return err
		}
		t.sumTerms = slices.Collect(slices.Chunk(make([]float64, shards.Len()*len(t.sums)), len(t.sums)))
	}
	t.held, t.shards = held, shards
	return nil
}

func (t *trainer) shardStart(shard int) int { return t.batch.Plan.ShardStart(t.batch.Step, shard) }

func (t *trainer) takeRows(ctx context.Context, from, to int) error {
	rows := to - from
	t.marginsFit, t.saplings = false, nil
	var memory [len(t.spills)][]byte
	for i, rowBytes := range [...]int{len(t.blocks) * lanes, 4 * (t.outputs + int(oneIf(t.kind == softmax))), 8 * t.plan.trees} {
		var err error
		if memory[i], err = t.spills[i].reset(rows * rowBytes); err != nil {
			return err
		}
	}
	bins, margins, slopes := memory[0], raw.As[float32](memory[1]), raw.As[int64](memory[2])
	t.firstRow, t.matrix, t.margins = from, matrix{bins, rows}, columns{margins, rows, rows}
	for tree := range t.plan.trees {
		t.saplings = append(t.saplings, &sapling{
			slopes: slopes[tree*rows:][:rows], order: make([]uint16, rows),
			chunkTotals: make([]int64, t.matrix.chunks()), allowed: make([]bool, len(t.features)),
		})
	}
	return t.matrix.fill(ctx, t.layout, t.set.Stored(), from, len(t.threads))
}

func (t *trainer) rebuildMargins(ctx context.Context, f *forest) error {
	t.each(ceilDiv(t.matrix.rows, passRows), func(i, thread int) {
		if from, to := i*passRows, min((i+1)*passRows, t.matrix.rows); ctx.Err() == nil {
			f.predict(t.margins.slice(from, to), t.set, t.threads[thread].span(t.firstRow+from, t.firstRow+to), 0)
		}
	})
	err := ctx.Err()
	t.marginsFit = err == nil
	return err
}

// load puts some of this worker's rows in p, and returns their margins and normalizers.
func (t *trainer) load(p *pass, from, to int) (margins columns, normalizers []float32) {
	p.load(t.objective, t.set, p.span(t.firstRow+from, t.firstRow+to))
	if margins = t.margins.slice(from, to); t.kind == softmax {
		return margins, margins.column(t.outputs)
	}
	return margins, p.normalizers[:to-from]
}

// measure works out one shard's term of the sums.
func (t *trainer) measure(shard, thread int) {
	p, term := &t.threads[thread].pass, t.sumTerms[shard]
	clear(term)
	shard += t.shards.From
	for from, end := t.shardStart(shard)-t.firstRow, t.shardStart(shard+1)-t.firstRow; from < end; from += passRows {
		margins, normalizers := t.load(p, from, min(from+passRows, end))
		term[0] += t.loss(p, margins, normalizers)
		term[1] += t.totalWeight(p, margins.rows)
		for k := range t.outputs {
			g, h := t.slopes(p, k, margins.column(k), normalizers)
			vec.Abs(g, g)
			term[2+2*k] += vec.Sum(g)
			term[3+2*k] += vec.Sum(h)
		}
	}
}

// quantize turns one chunk's gradients and hessians, for one tree, into cells. They are rounded
// up or down at random, so that their sums have no bias however few bits each row gets.
func (t *trainer) quantize(task, thread int) {
	const fraction = 16 // bits
	chunk, s, p := task/len(t.growing), t.growing[task%len(t.growing)], &t.threads[thread].pass
	stream := random.New(t.env.Seed, "boost.rows", uint64(t.batch.Step), uint64(s.output))
	gScale, hScale := float32(s.gScale*(1<<fraction)), float32(s.hScale*(1<<fraction))
	sampled, total := int64(t.Subsample*(1<<32)), int64(0)
	for from, end := chunk*chunkRows, min((chunk+1)*chunkRows, t.matrix.rows); from < end; from += passRows {
		margins, normalizers := t.load(p, from, min(from+passRows, end))
		g, h := t.slopes(p, s.output, margins.column(s.output), normalizers)
		cells, order, first := s.slopes[from:][:len(g)], s.order[from:][:len(g)], t.firstRow+from
		for i := range cells {
			bits := stream.Uint64(uint64(first + i))
			cell := histogram.Pack((int64(g[i]*gScale)+int64(uint16(bits)))>>fraction, (int64(h[i]*hScale)+int64(uint16(bits>>16)))>>fraction)
			cell &= (int64(bits>>32) - sampled) >> 63
			cells[i], order[i] = cell, uint16(from+i)
			total += cell
		}
	}
	s.chunkTotals[chunk] = total
}
