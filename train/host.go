package train

import "time"

// Host is the worker that a Trainer runs in. Its methods are called from Run,
// and the whole ring waits for them.
type Host interface {
	// Wishes returns this worker's votes. It is called once a step, and a wish
	// of any worker is granted on all of them after that step.
	Wishes() Wish
	// Stepped is called after each step.
	Stepped(p Progress)
	// Evaluated is called after each evaluation. A run that starts at the end of an epoch repeats that epoch's.
	Evaluated(e Evaluation)
	// Checkpoint is called between two steps, when a vote or the job's interval in
	// steps asks for one. It is not called for the step at which Run returns.
	Checkpoint()
}

// Unwatched is a Host that wishes nothing and ignores what it is told.
type Unwatched struct{}

// Wishes implements Host.
func (Unwatched) Wishes() Wish { return 0 }

// Stepped implements Host.
func (Unwatched) Stepped(Progress) {}

// Evaluated implements Host.
func (Unwatched) Evaluated(Evaluation) {}

// Checkpoint implements Host.
func (Unwatched) Checkpoint() {}

// Wish is a set of votes.
type Wish uint8

// The votes.
const (
	WishCheckpoint Wish = 1 << iota
	WishStop

	wishKinds = iota
)

// Progress reports one step.
type Progress struct {
	// Step is the number of steps done.
	Step int64
	// Loss is the mean over the batch, before the update. A skipped step repeats the previous loss.
	Loss float64
	// Samples counts the rows evaluated since step 0. A line search goes over its batch several times.
	Samples int64
	Skipped bool
}

// Evaluation reports the model's metrics on the evaluation data.
type Evaluation struct {
	Step int64
	// Epoch counts from 1, and is the epoch that the last step belongs to.
	Epoch int64
	// Metrics holds loss, and accuracy (with auc for two classes) or rmse, or the model's own. All are finite.
	Metrics map[string]float64
	Took    time.Duration
}

// Kind is the way in which a run ended.
type Kind int

// The ways in which a run ends.
const (
	Finished Kind = iota + 1
	Paused        // at stopAt
	Stopped       // by a vote
)

// Outcome is the result of a run. It is the same on every worker.
type Outcome struct {
	Kind Kind
	// Reason says why a job finished before its last step.
	Reason string
	// Loss is the last step's.
	Loss float64
	// Metrics are those of the exported weights, for a finished job with evaluation data.
	Metrics map[string]float64
}
