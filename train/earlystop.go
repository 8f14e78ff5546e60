package train

import (
	"context"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/job"
	"github.com/lockstep/lockstep/tensor"
)

// Early stopping's memory in the state.
const (
	bestPrefix   = "best." // a copy of the model's tensors, once an evaluation has been committed
	bestLossName = "early_stop.best_loss"
	bestStepName = "early_stop.best_step" // 0 until there is one
	missesName   = "early_stop.misses"    // evaluations since then
)

// earlyStop keeps the weights with the lowest evaluation loss. A nil *earlyStop does nothing.
type earlyStop struct {
	rule job.EarlyStop
	// candidate holds the weights that were evaluated, while a step overwrites them.
	candidate tensor.State

	// The last verdict, and the digest of the state that it was about.
	judged       verdict
	judgedDigest string
}

// verdict is what early stopping's memory becomes, once the next step commits it.
// The zero verdict says that nothing was evaluated.
type verdict struct {
	evaluated bool
	improved  bool // the current weights are the best
	exhausted bool // patience has run out

	bestLoss         float64
	bestStep, misses int64
}

// export returns the prefix of the best weights.
func (v verdict) export() string {
	if v.bestStep > 0 && !v.improved {
		return bestPrefix
	}
	return modelPrefix
}

func (e *earlyStop) start(state *tensor.State) {
	if e == nil {
		return
	}
	state.Put(tensor.Of(bestLossName, []float64{0}))
	state.Put(tensor.Of(bestStepName, []int64{0}))
	state.Put(tensor.Of(missesName, []int64{0}))
}

// remembered returns the memory as it is in the state.
func remembered(state *tensor.State) verdict {
	return verdict{
		bestLoss: values[float64](state, bestLossName)[0],
		bestStep: values[int64](state, bestStepName)[0],
		misses:   values[int64](state, missesName)[0],
	}
}

// judge weighs the current weights' metrics against the memory, and changes nothing in the state.
func (e *earlyStop) judge(state *tensor.State, metrics map[string]float64) verdict {
	if e == nil {
		return verdict{}
	}
	v := remembered(state)
	v.evaluated = true
	if loss, finite := metrics["loss"]; finite && (v.bestStep == 0 || loss < v.bestLoss-e.rule.MinDelta) {
		v.improved, v.bestLoss, v.bestStep, v.misses = true, loss, state.Step, 0
	} else {
		v.misses++
		v.exhausted = v.misses >= e.rule.Patience
	}
	e.judged, e.judgedDigest = v, state.Digest()
	return v
}

func (e *earlyStop) reason(v verdict) string {
	return fmt.Sprintf("early stop: the evaluation loss was lowest at step %d, and patience is %d", v.bestStep, e.rule.Patience)
}

// prepare saves what commit needs from before the step.
func (e *earlyStop) prepare(state *tensor.State, v verdict) {
	if !v.improved {
		return
	}
	var renamed tensor.State
	for _, t := range state.Tensors() {
		if name, ok := strings.CutPrefix(t.Name, modelPrefix); ok {
			t.Name = bestPrefix + name
			renamed.Put(t)
		}
	}
	e.candidate.CopyFrom(&renamed)
}

// commit writes a verdict into the state, together with the step that followed it.
func (e *earlyStop) commit(state *tensor.State, v verdict) {
	if !v.evaluated {
		return
	}
	values[float64](state, bestLossName)[0] = v.bestLoss
	values[int64](state, bestStepName)[0] = v.bestStep
	values[int64](state, missesName)[0] = v.misses
	if !v.improved {
		return
	}
	// The former best tensors become the next candidate's memory.
	var spare tensor.State
	for _, t := range e.candidate.Tensors() {
		if former, ok := state.Get(t.Name); ok {
			spare.Put(former)
		}
		state.Put(t)
	}
	e.candidate = spare
}

// currentVerdict returns the verdict on the state as it is. At a step that evaluates, that is the
// evaluation's, which this worker works out alone, to the same bits, if it has not seen the ring's.
func (t *Trainer) currentVerdict() (v verdict) {
	switch {
	case t.early == nil:
		return verdict{}
	case !t.evaluates():
		return remembered(t.state)
	case t.early.judgedDigest == t.state.Digest():
		return t.early.judged
	}
	// Weights that cannot be evaluated are not the best, and the next run reports why.
	v = remembered(t.state)
	defer func() { _ = recover() }()
	if t.learned.attach(t.state) != nil {
		return v
	}
	if metrics, err := t.evaluate(context.Background(), allreduce.Alone(t.parts.Spec.Shards), t.learned.weights); err == nil {
		v = t.early.judge(t.state, metrics)
	}
	return v
}
