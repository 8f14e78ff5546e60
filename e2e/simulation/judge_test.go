package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"gocloud.dev/blob"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lockstep/lockstep/allreduce"
	"github.com/lockstep/lockstep/checkpoint"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/train"
	"github.com/lockstep/lockstep/worker"
)

// history is a job's undisturbed run on one worker, and the train.Host that records it.
type history struct {
	state *tensor.State
	// digests has one for each step from 0.
	digests []string
	outcome train.Outcome
}

func (*history) Wishes() train.Wish         { return 0 }
func (h *history) Stepped(train.Progress)   { h.digests = append(h.digests, h.state.Digest()) }
func (*history) Evaluated(train.Evaluation) {}
func (*history) Checkpoint()                {}

func (h *history) has(step int64, digest string) bool {
	return step < int64(len(h.digests)) && h.digests[step] == digest
}

func trainAlone(sealed string) (*history, error) {
	h := &history{}
	spec, err := job.Unmarshal([]byte(sealed))
	if err != nil {
		return h, err
	}
	parts, err := job.Build(spec, sharedCache, 1)
	if err != nil {
		return h, err
	}
	defer func() { _ = parts.Close() }()
	trainer, err := train.New(parts)
	if err != nil {
		return h, err
	}
	h.state, h.digests = trainer.State(), []string{trainer.State().Digest()}
	h.outcome, err = trainer.Run(context.Background(), allreduce.Alone(spec.Shards), h, -1)
	return h, err
}

// lineage is what the judge knows of one.
type lineage struct {
	history *history
	// starts holds the state that each recorded generation began with, once a member has shown it.
	starts map[int64]string
	// The earliest flip, by step and by generation. A lineage with none has flippedIn 0.
	flippedAt, flippedIn int64
	flippedWeights       []int
}

// mayHaveLostFlip is DESIGN's stated limit: a ring was formed after a flip and
// before its discovery, so the faulty replica may have died or been copied.
func (l *lineage) mayHaveLostFlip() bool {
	return l.flippedIn > 0 && slices.Max(slices.Collect(maps.Keys(l.starts))) > l.flippedIn
}

// judge watches the workers' states, the ledger and the store, and takes no part.
type judge struct {
	files *blob.Bucket

	mu       sync.Mutex
	findings []string
	lineages map[string]*lineage
	jobs     map[string]*pb.JobRecord
	// pastLimit is set once a flip has reached a checkpoint in a way that the design allows.
	pastLimit  bool
	rolledBack bool
}

func (j *judge) find(format string, args ...any) {
	j.findings = append(j.findings, now()+" "+fmt.Sprintf(format, args...))
}

func (j *judge) complain(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.find(format, args...)
}

// record returns what the ledger holds of a job.
func (j *judge) record(name string) *pb.JobRecord {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.jobs[name]
}

// stepped judges a worker's state at the start of a ring, or after a step.
func (j *judge) stepped(who string, m worker.Moment) {
	j.mu.Lock()
	defer j.mu.Unlock()
	l, digest := j.lineages[m.Ring.Lineage], m.State.Digest()
	if l == nil {
		j.find("%s trains in lineage %s, which the ledger never held", who, m.Ring.Lineage)
		return
	}
	start, recorded := l.starts[m.Ring.Generation]
	switch {
	case !recorded:
		j.find("%s trains in generation %d, which the ledger never held", who, m.Ring.Generation)
	case m.Step != m.Ring.Step:
	case start == "":
		l.starts[m.Ring.Generation] = digest
	case start != digest:
		j.find("%s starts generation %d from another state than its ring", who, m.Ring.Generation)
	}
	tainted := j.pastLimit || l.flippedIn > 0 && m.Step >= l.flippedAt
	if !tainted && !l.history.has(m.Step, digest) {
		j.find("%s diverged from the one-worker history at step %d", who, m.Step)
	}
}

// flip changes a bit in a replica's weights, and allows for it until the rollback. It declines to flip a
// weight twice in a lineage: that would mend the replica or match another, and leave nothing to compare.
func (j *judge) flip(m worker.Moment) (flipped bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	tensors := m.State.Tensors()
	weights := tensors[slices.IndexFunc(tensors, func(t tensor.Tensor) bool { return strings.HasPrefix(t.Name, "model.") })]
	l, weight := j.lineages[m.Ring.Lineage], int(m.Step)%weights.Len()
	if slices.Contains(l.flippedWeights, weight) {
		return false
	}
	l.flippedWeights = append(l.flippedWeights, weight)
	if l.flippedIn == 0 {
		l.flippedAt, l.flippedIn = m.Step, m.Ring.Generation
	} else {
		l.flippedAt, l.flippedIn = min(l.flippedAt, m.Step), min(l.flippedIn, m.Ring.Generation)
	}
	weights.Bytes[4*weight+2] ^= 0x40 // high in a mantissa, so that rounding cannot undo it
	return true
}

// committed judges a write to the ledger.
func (j *judge) committed(records map[string][]byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(records)) { // jobs come before rings
		var err error
		switch folder, name, _ := strings.Cut(key, "/"); {
		case records[key] == nil && folder == "jobs":
			delete(j.jobs, name)
		case records[key] == nil:
		case folder == "jobs":
			record := &pb.JobRecord{}
			if err = protojson.Unmarshal(records[key], record); err == nil {
				j.jobWritten(record)
			}
		case folder == "rings":
			ring := &pb.RingRecord{}
			if err = protojson.Unmarshal(records[key], ring); err == nil && len(ring.Workers) > 0 {
				j.ringWritten(ring)
			}
		}
		if err != nil {
			j.find("record %s: %v", key, err)
		}
	}
}

func (j *judge) ringWritten(ring *pb.RingRecord) {
	starts := j.lineages[ring.Lineage].starts
	if _, ok := starts[ring.Generation]; ok {
		j.find("generation %d was formed twice", ring.Generation)
	}
	starts[ring.Generation] = ""
}

func newest(record *pb.JobRecord) *pb.Checkpoint {
	if all := record.GetCheckpoints(); len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}

func (j *judge) jobWritten(record *pb.JobRecord) {
	old := j.jobs[record.Name]
	j.jobs[record.Name] = record
	l := j.lineages[record.Lineage]
	if l == nil {
		l = &lineage{starts: map[int64]string{}}
		j.lineages[record.Lineage] = l
		if old.GetTicket() == record.Ticket {
			l.history, j.rolledBack = j.lineages[old.Lineage].history, true
			if j.lineages[old.Lineage].flippedIn == 0 && !j.pastLimit {
				j.find("the job rolled back, though no bit had flipped")
			}
		} else {
			l.history, _ = trainAlone(record.Spec) // a job that cannot run has no state to match
		}
	}

	last, before := newest(record), newest(old)
	switch {
	case old.GetTicket() != record.Ticket:
	case last.GetStep() < before.GetStep() && old.Lineage == record.Lineage && !before.Damaged:
		j.find("the checkpoint fell from step %d to %d", before.Step, last.GetStep())
	case last.GetStep() > before.GetStep():
		j.checkStored(record, last)
		if !l.history.has(last.Step, last.Digest) && !j.pastLimit {
			if j.pastLimit = j.lineages[old.Lineage].mayHaveLostFlip(); !j.pastLimit {
				j.find("the checkpoint of step %d is not in the one-worker history", last.Step)
			}
		}
	}
	if result := record.Result; result != nil {
		want := l.history
		if result.Digest != last.GetDigest() {
			j.find("the job is done, but its last state is not a checkpoint")
		}
		if !j.pastLimit && (result.Digest != want.digests[len(want.digests)-1] || result.Loss != want.outcome.Loss ||
			result.GetReason() != want.outcome.Reason || !maps.Equal(result.Eval, want.outcome.Metrics)) {
			j.find("the result is %v, but one worker ends with %+v", result, want.outcome)
		}
	}
}

func (j *judge) checkStored(record *pb.JobRecord, c *pb.Checkpoint) {
	file, err := j.files.ReadAll(context.Background(), record.Folder+checkpoint.Key(c.Step, c.Digest))
	if err == nil {
		_, _, err = checkpoint.DecodeAs(file, c.Digest)
	}
	if err != nil {
		j.find("the checkpoint of step %d is published, but not in the store: %v", c.Step, err)
	}
}

// verdict returns all that was found wrong, once the cluster has stopped.
func (j *judge) verdict() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, record := range j.jobs {
		for _, c := range record.Checkpoints {
			if !c.Damaged && record.Phase != pb.JobRecord_DELETING {
				j.checkStored(record, c)
			}
		}
	}
	return j.findings
}
