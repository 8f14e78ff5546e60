package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/checkpoint"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// storeWarnings is the least time between two warnings about a failing store.
	storeWarnings = 10 * time.Second
	// localStorePatience is how long `coord run` tries to save its last checkpoint.
	// A cluster waits for as long as it takes.
	localStorePatience = 15 * time.Second
)

var errUnwanted = status.Error(codes.FailedPrecondition, "the checkpoint is no longer wanted")

// storeTrouble is a run of failed uploads.
type storeTrouble struct {
	since, warned time.Duration
}

func agree(digests map[string]string) bool {
	return len(slices.Compact(slices.Collect(maps.Values(digests)))) <= 1
}

func listDigests(digests map[string]string) string {
	var list []string
	for _, who := range slices.Sorted(maps.Keys(digests)) {
		list = append(list, fmt.Sprintf("%s has %.8s", who, digests[who]))
	}
	return strings.Join(list, ", ")
}

// voted compares a member's digest with the others'. Once all agree, the
// ring's first member may upload; so the store never holds a disputed state.
func (m *Machine) voted(j *run, w *member, vote *pb.Vote) {
	if vote.Generation != j.ring.Generation || j.ring.Lineage != j.Lineage {
		return
	}
	if j.votes[vote.Step] == nil {
		j.votes[vote.Step] = map[string]string{}
	}
	digests := j.votes[vote.Step]
	digests[w.Id] = vote.Digest
	if !agree(digests) {
		m.rollBack(j, vote.Step, digests)
		return
	}
	if len(digests) == len(j.ring.Workers) && len(j.seated) == len(j.ring.Workers) {
		maps.DeleteFunc(j.votes, func(step int64, _ map[string]string) bool { return step < vote.Step })
		m.order(j.seated[0], &pb.Order{Kind: &pb.Order_Agreed{Agreed: vote}})
	}
}

// ended takes a member's last state as its vote. When all have ended alike, only the checkpoint is left to do.
func (m *Machine) ended(j *run, w *member) {
	held := w.standing.Holding
	m.voted(j, w, &pb.Vote{Generation: w.standing.Generation, Step: held.GetStep(), Digest: held.GetDigest()})
	if j.stage == ending || j.ring.Lineage != j.Lineage || len(j.seated) != len(j.ring.Workers) {
		return
	}
	if !slices.ContainsFunc(j.seated, func(w *member) bool { return w.standing.GetEnding() == nil }) {
		j.stage, j.storeTrouble = ending, nil
	}
}

// CheckpointKey returns where a checkpoint is or belongs in the store.
func (m *Machine) CheckpointKey(file *pb.CheckpointFile) (string, error) {
	j, err := m.find(file.GetJob())
	if err != nil {
		return "", err
	}
	// After --fresh the folder is another, and a late upload must stay out of it.
	if lineage := file.Replica.GetLineage(); lineage != "" && lineage != j.Lineage {
		return "", errUnwanted
	}
	key := checkpoint.Key(file.Replica.GetStep(), file.Replica.GetDigest())
	if _, _, ok := checkpoint.ParseKey(key); !ok || strings.Contains(key, "/") {
		return "", status.Errorf(codes.InvalidArgument, "%q is not the name of a checkpoint", key)
	}
	return j.Folder + key, nil
}

// Kept returns a job's folder in the store, and the keys in it that are still wanted.
func (m *Machine) Kept(name string) (folder string, keys []string) {
	j := m.byName[name]
	if j == nil || j.deleting() {
		return "", nil
	}
	for _, c := range j.Checkpoints {
		keys = append(keys, j.Folder+checkpoint.Key(c.Step, c.Digest))
	}
	return j.Folder, keys
}

// Uploaded is the end of a checkpoint's upload.
type Uploaded struct {
	File *pb.CheckpointFile
	// Err is the store's, if it failed.
	Err error
}

func (ev Uploaded) apply(m *Machine) error {
	j, err := m.find(ev.File.Job)
	if err != nil {
		return err
	}
	replica := ev.File.Replica
	if !j.active() || replica.Lineage != j.Lineage {
		return errUnwanted
	}
	if ev.Err != nil {
		m.storeFailed(j, ev.Err)
		return status.Errorf(codes.Unavailable, "cannot store the checkpoint: %v", ev.Err)
	}
	j.storeTrouble = nil
	m.publish(j, replica)
	if ev.File.Final && j.stage == ending && j.seated[0].standing.Holding.GetDigest() == replica.Digest {
		m.conclude(j)
	}
	return nil
}

func (m *Machine) storeFailed(j *run, err error) {
	if j.storeTrouble == nil {
		j.storeTrouble = &storeTrouble{since: m.now, warned: m.now - storeWarnings}
	}
	if j.stage == ending && m.config.LocalWorkers > 0 && m.now-j.storeTrouble.since >= localStorePatience {
		m.fail(j, fmt.Sprintf("cannot save the last checkpoint (%v): free some space and run the job again", err))
	} else if m.now-j.storeTrouble.warned >= storeWarnings {
		j.storeTrouble.warned = m.now
		m.warn(j, fmt.Sprintf("cannot store a checkpoint, and will keep trying: %v", err))
	}
}

// publish records a stored checkpoint, unless that would lower the job's step.
func (m *Machine) publish(j *run, replica *pb.Replica) {
	if newest := j.newest(); newest != nil && replica.Step <= newest.Step {
		return
	}
	kept := slices.DeleteFunc(j.Checkpoints, func(c *pb.Checkpoint) bool { return c.Damaged })
	kept = append(kept, &pb.Checkpoint{Step: replica.Step, Digest: replica.Digest})
	j.Checkpoints = kept[max(0, len(kept)-j.spec.Checkpoint.Keep):]
	j.Rollbacks, j.checkpointed = 0, m.now
	m.saveJob(j)
	m.announce(j, &pb.Event{Kind: &pb.Event_Checkpoint{Checkpoint: &pb.CheckpointEvent{Step: replica.Step, Digest: replica.Digest}}})
	m.touch(j)
}

// conclude ends a ring whose last checkpoint is durable.
func (m *Machine) conclude(j *run) {
	last := j.seated[0].standing
	if end := last.GetEnding(); end.Finished {
		m.finish(j, last.Holding, end)
		return
	}
	j.reason = reasonJoin
	m.disband(j)
}

// damaged marks a checkpoint that cannot be read, so that an older one is used.
func (m *Machine) damaged(j *run, step int64, cause string) {
	for _, c := range j.Checkpoints {
		if c.Step == step && !c.Damaged {
			c.Damaged = true
			m.saveJob(j)
			m.warn(j, fmt.Sprintf("checkpoint %s cannot be used: %s", checkpoint.Key(c.Step, c.Digest), cause))
		}
	}
}
