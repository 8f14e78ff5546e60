// Package train is the training loop. It knows no network: all that it sees of
// other workers is a tensor.Summer, and its results never depend on how many there are.
package train

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/model"
	"github.com/lockstep/lockstep/tensor"
)

// Names in the state.
const (
	modelPrefix   = "model."
	privatePrefix = "private."      // buffers that are not exported
	lossName      = "train.loss"    // the mean loss of the last step that was not skipped
	samplesName   = "train.samples" // Progress.Samples
)

// Trainer is one worker's replica of a job. It is not safe for concurrent use.
type Trainer struct {
	parts   *job.Parts
	state   *tensor.State
	learned *learned
	method  method
	early   *earlyStop // nil without early_stop
	ring    votingRing
	batch   model.Batch
	info    checkpoint.Info // all but what depends on the state
}

// New returns a trainer at step 0. It refuses a job too large for this machine before it allocates.
func New(parts *job.Parts) (t *Trainer, err error) {
	if err := parts.Fits(1); err != nil {
		return nil, err
	}
	schema, err := json.Marshal(parts.Data.Schema)
	if err != nil {
		return nil, err
	}
	spec := *parts.Spec
	if spec.Probe, err = parts.Probe(context.Background()); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil {
			t, err = nil, panicError(cause)
		}
	}()
	t = &Trainer{
		parts:   parts,
		state:   &tensor.State{},
		learned: newLearned(parts),
		batch:   model.Batch{Set: parts.Data.Train, Plan: parts.Plan},
		info:    checkpoint.Info{RunID: spec.RunID(), Job: spec.Marshal(), Schema: schema},
	}
	if hosted, ok := parts.Model.(model.Hosted); ok {
		t.info.Aliases = hosted.Aliases()
	}
	if stepper, ok := parts.Model.(model.Stepper); ok {
		t.method = &stepping{stepper, t.learned}
	} else {
		t.method = newDescent(parts, t.learned)
	}
	if rule := parts.Spec.EarlyStop; rule != nil {
		t.early = &earlyStop{rule: *rule}
	}
	t.Reset()
	return t, nil
}

// State returns the state itself. Between runs it may be overwritten with CopyFrom.
func (t *Trainer) State() *tensor.State { return t.state }

// Reset goes back to step 0.
func (t *Trainer) Reset() {
	*t.state = tensor.State{}
	t.state.Put(tensor.Of(lossName, []float64{0}))
	t.state.Put(tensor.Of(samplesName, []int64{0}))
	t.learned.start(t.state)
	t.method.start(t.state)
	t.early.start(t.state)
}

// Run trains until the job is finished, stopAt steps are done (never, if stopAt is
// negative) or a worker votes to stop. Every worker of the ring calls it with the
// same state and stopAt. After an error, the state is that of a whole step; the
// error is the ring's, the context's or a *ModelError.
func (t *Trainer) Run(ctx context.Context, ring tensor.Summer, host Host, stopAt int64) (outcome Outcome, err error) {
	t.ring.join(ring, host)
	defer func() { err = t.classify(ctx, err, recover()) }()
	if err := t.learned.attach(t.state); err != nil {
		return Outcome{}, err
	}
	for checkpointDue := false; ; checkpointDue = t.checkpointDue() {
		reason, finished := t.finished()
		switch {
		case ctx.Err() != nil:
			return Outcome{}, ctx.Err()
		case !finished && stopAt >= 0 && t.state.Step >= stopAt:
			return Outcome{Kind: Paused, Loss: *t.loss()}, nil
		case !finished && t.ring.votes&WishStop != 0:
			return Outcome{Kind: Stopped, Loss: *t.loss()}, nil
		}

		// An evaluation changes nothing by itself: the next step commits its verdict.
		// So workers at the same step have the same digest, whoever got to see it.
		var metrics map[string]float64
		var verdict verdict
		if t.evaluates() {
			if metrics, err = t.evaluateAndReport(ctx, host); err != nil {
				return Outcome{}, err
			}
			verdict = t.early.judge(t.state, metrics)
		}
		if verdict.exhausted && !finished {
			reason, finished = t.early.reason(verdict), true
		}
		if finished {
			return t.finish(ctx, reason, metrics, verdict)
		}
		if checkpointDue {
			host.Checkpoint()
		}

		progress, err := t.step(ctx, verdict)
		if err != nil {
			return Outcome{}, err
		}
		host.Stepped(progress)
	}
}

// step advances the state by one step, or leaves it as it was.
func (t *Trainer) step(ctx context.Context, verdict verdict) (Progress, error) {
	t.early.prepare(t.state, verdict)
	t.ring.openVote()
	result, err := t.method.advance(ctx, t.state, t.nextBatch(), &t.ring)
	if err != nil {
		return Progress{}, err
	}
	t.early.commit(t.state, verdict)
	if !result.skipped {
		*t.loss() = result.loss
	}
	samples := &values[int64](t.state, samplesName)[0]
	*samples += int64(result.passes * t.parts.Plan.BatchRows(t.batch.Step))
	t.state.Step++
	return Progress{Step: t.state.Step, Loss: *t.loss(), Samples: *samples, Skipped: result.skipped}, nil
}

// nextBatch returns this worker's part of the next step's batch.
func (t *Trainer) nextBatch() model.Batch {
	held, _ := t.ring.Shards()
	if len(t.batch.Shards) != held.Len() {
		t.batch.Shards = make([][]int, held.Len())
	}
	t.batch.Step, t.batch.First = t.state.Step, held.From
	for i, rows := range t.batch.Shards {
		t.batch.Shards[i] = t.parts.Plan.Shard(rows, t.state.Step, held.From+i)
	}
	return t.batch
}

func (t *Trainer) loss() *float64 { return &values[float64](t.state, lossName)[0] }

// finished reports whether no step follows, whatever an evaluation says, and why if that is early.
func (t *Trainer) finished() (reason string, finished bool) {
	if reason, ok := t.method.converged(t.state); ok {
		return reason, true
	}
	return "", t.state.Step >= t.parts.Spec.Steps
}

// evaluates reports whether the current step ends an epoch or the job, and there is data to evaluate on.
func (t *Trainer) evaluates() bool {
	_, finished := t.finished()
	return t.parts.Data.Eval != nil && (finished || t.state.Step > 0 && t.state.Step%t.parts.Spec.StepsPerEpoch == 0)
}

func (t *Trainer) checkpointDue() bool {
	every := t.parts.Spec.Checkpoint.Every.Steps
	return t.ring.votes&WishCheckpoint != 0 || every > 0 && t.state.Step%every == 0
}

// finish returns the outcome of a finished job, with the metrics of the weights that it exports.
func (t *Trainer) finish(ctx context.Context, reason string, metrics map[string]float64, verdict verdict) (_ Outcome, err error) {
	weights := t.learned.weights
	if verdict.export() == bestPrefix {
		if weights, err = t.learned.useBest(t.state); err != nil {
			return Outcome{}, err
		}
		metrics, err = t.evaluate(ctx, &t.ring, weights)
	}
	if err == nil {
		err = cmp.Or(t.checkFinite(weights), t.checkTrained())
	}
	if err != nil {
		return Outcome{}, err
	}
	return Outcome{Kind: Finished, Reason: reason, Loss: *t.loss(), Metrics: metrics}, nil
}

// Snapshot writes the state over dst as a checkpoint. Call it between runs, or from the Host.
func (t *Trainer) Snapshot(dst []byte) ([]byte, checkpoint.Info) {
	info := t.info
	info.Weights = t.currentVerdict().export()
	return checkpoint.Encode(dst, t.state, info)
}

// values returns the elements of a tensor that the state must have.
func values[E tensor.Element](state *tensor.State, name string) []E {
	t, ok := state.Get(name)
	if !ok {
		panic(fmt.Sprintf("the state has no tensor %q", name))
	}
	return tensor.Values[E](t)
}
