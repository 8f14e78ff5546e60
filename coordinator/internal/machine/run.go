package machine

import (
	"slices"
	"time"

	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// stage is where an active job's ring stands.
type stage int

const (
	// waiting has no ring.
	waiting stage = iota
	// gathering has no ring, and lets workers that are nearly ready catch up.
	gathering
	training
	// halting has told its members to stop, and awaits their reports.
	halting
	// ending has members that agree on their last step, and awaits its checkpoint.
	ending
)

// run is a job as the leader sees it: its record, and what a new leader can do without.
type run struct {
	*pb.JobRecord
	spec *job.Spec
	// These are the spec's, worked out once.
	model, optimizer, runID string
	files                   []string

	// members is those that have the job, by byID.
	members []*member
	lot     lot
	touched bool
	// owing says that it holds members that a job of a higher priority waits for.
	owing      bool
	owingSince time.Duration

	casualties
	// furthest is the highest step that it has reported, and stride how far apart its reports were there.
	furthest, stride int64
	// skipped counts the steps that this leader has heard were passed over, and skipsToWarn is the count at which it next warns.
	skipped, skipsToWarn int64

	stage stage
	// ring is the newest one, and seated is those of its members that are still in it.
	ring   *pb.RingRecord
	seated []*member
	// reason is why the next ring is to be formed.
	reason      string
	gently      bool
	gatherUntil time.Duration
	waitingFor  string

	// broken is the first failed link that this ring reported.
	broken *pb.BrokenLink
	errors repeatedError

	// votes holds this ring's digests, by step and member.
	votes        map[int64]map[string]string
	checkpointed time.Duration
	storeTrouble *storeTrouble

	progressAt time.Time
	speed      speed
}

func (j *run) setSpec(spec *job.Spec) {
	j.spec, j.model, j.optimizer, j.runID, j.files = spec, spec.ModelName(), spec.OptimizerName(), spec.RunID(), spec.Files()
}

func (j *run) active() bool { return j.Phase == pb.JobRecord_ACTIVE }

func (j *run) ended() bool { return !j.active() && j.Phase != pb.JobRecord_PAUSED }

// ticket is "" for no job.
func (j *run) ticket() string {
	if j == nil {
		return ""
	}
	return j.Ticket
}

// capacity is the most workers that a ring can use.
func (j *run) capacity() int { return min(j.spec.Workers.Max, j.spec.Shards) }

func (j *run) seats(w *member) bool { return w.seatedIn == j }

func (j *run) unseatAll() {
	for _, w := range j.seated {
		w.seatedIn = nil
	}
	j.seated = nil
}

// holds reports whether a member is halted with a state of the current lineage.
func (j *run) holds(w *member) bool {
	return w.in(pb.Standing_HALTED) && w.standing.Holding.GetLineage() == j.Lineage
}

// newest returns the newest checkpoint not known to be damaged, or nil.
func (j *run) newest() *pb.Checkpoint {
	for _, c := range slices.Backward(j.Checkpoints) {
		if !c.Damaged {
			return c
		}
	}
	return nil
}
