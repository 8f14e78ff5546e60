package predict

import (
	"cmp"
	"context"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/model/torch"
)

const (
	// batchValues bounds the inputs or outputs of a batch of very wide rows.
	batchValues = 1 << 20
	// batchTokens keeps a text's batches, whose rows are costly, small enough to spread over threads.
	batchTokens = 2048
	// maxPythons bounds a torch model's processes, each of which takes seconds to start and hundreds of megabytes.
	maxPythons = 4
)

// batch is consecutive rows of the input.
type batch struct {
	*data.Batch
	first int // the number of rows before them
}

// worker turns a batch into a result. It serves one goroutine at a time.
type worker[R any] func(batch) (R, error)

type outcome[R any] struct {
	result R
	gaps   []Gap
	err    error
}

// process reads the input on one goroutine, has its batches worked on by up to m.Threads others,
// and calls use with the results in order, on the caller's. Only a few batches exist at a time.
func process[R any](ctx context.Context, m *Model, input data.Input, newWorker func(model.Model) worker[R], use func(R) error) ([]Gap, error) {
	threads := max(m.Threads, 1)
	if m.trained.Spec.ModelName() == torch.Name {
		threads = min(threads, maxPythons)
	}
	idle, instances := make(chan worker[R], threads), make(chan model.Model, threads)
	defer func() {
		for len(instances) > 0 {
			_ = job.Release(<-instances)
		}
	}()
	for range threads {
		idle <- nil // made when it is first needed
	}
	work := func(b batch) (o outcome[R]) {
		w := <-idle
		defer func() { idle <- w }()
		if w == nil {
			instance, err := m.trained.NewModel(1)
			if err != nil {
				return outcome[R]{err: err}
			}
			instances <- instance
			w = newWorker(instance)
		}
		o.result, o.err = w(b)
		o.gaps = m.findGaps(b, input.Labeled)
		return o
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pending := make(chan chan outcome[R], 2*threads)
	var readErr, err error
	go func() {
		defer close(pending)
		rows := 0
		readErr = m.Schema().Stream(ctx, input, m.batchRows(), func(borrowed *data.Batch) error {
			b, done := batch{borrowed.Clone(), rows}, make(chan outcome[R], 1)
			rows += b.Set.Rows()
			pending <- done
			go func() { done <- work(b) }()
			return ctx.Err()
		})
	}()
	gaps := make([]Gap, len(m.Schema().Columns))
	for done := range pending {
		o := <-done
		if err != nil {
			continue // only waiting for the rest to end
		}
		for i, gap := range o.gaps {
			gaps[i].add(gap)
		}
		if err = o.err; err == nil {
			err = use(o.result)
		}
		if err != nil {
			cancel()
		}
	}
	return withoutEmpty(gaps), cmp.Or(err, readErr)
}

func (m *Model) batchRows() int {
	rows := batchValues / max(m.Schema().Features(), m.trained.Outputs)
	if m.Schema().Task == data.NextToken {
		rows = batchTokens / m.Schema().Features()
	}
	return min(max(rows, 1), job.EvalRows)
}
