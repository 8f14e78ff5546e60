package machine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// The folders of etcd keys, below the cluster's prefix.
const (
	membersKey = "members/"
	jobsKey    = "jobs/"
	ringsKey   = "rings/"
)

// recordFormat is the version of the records that this release writes.
const recordFormat = 1

type record interface {
	proto.Message
	GetFormat() uint32
}

func (m *Machine) write(key string, value proto.Message) {
	if m.effects.Writes == nil {
		m.effects.Writes = map[string]proto.Message{}
	}
	m.effects.Writes[key] = value
}

func (m *Machine) saveJob(j *run) { m.write(jobsKey+j.Name, j.JobRecord) }

// saveRing records the ring's workers only while they may be adopted by another leader.
func (m *Machine) saveRing(j *run) {
	ring := j.ring
	if j.stage != training {
		ring = &pb.RingRecord{Format: recordFormat, Generation: ring.Generation}
	}
	m.write(ringsKey+j.Name, ring)
}

// decodeAll returns the records in one folder of keys, by name.
func decodeAll[R record](records map[string][]byte, folder string, fresh func() R) (map[string]R, error) {
	decoded := map[string]R{}
	for key, value := range records {
		name, ok := strings.CutPrefix(key, folder)
		if !ok {
			continue
		}
		r := fresh()
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(value, r); err != nil {
			return nil, fmt.Errorf("etcd record %s is damaged (%w): delete it", key, err)
		}
		if r.GetFormat() > recordFormat {
			return nil, fmt.Errorf("etcd record %s has format %d, but this release reads up to %d: upgrade Lockstep", key, r.GetFormat(), recordFormat)
		}
		decoded[name] = r
	}
	return decoded, nil
}

// New returns the machine of a leader that has read records from etcd. The
// members and rings in them stand until their workers report otherwise or fail to.
// The first Apply also returns the effects of loading.
func New(config Config, records map[string][]byte) (*Machine, error) {
	members, err := decodeAll(records, membersKey, func() *pb.MemberRecord { return new(pb.MemberRecord) })
	if err != nil {
		return nil, err
	}
	jobs, err := decodeAll(records, jobsKey, func() *pb.JobRecord { return new(pb.JobRecord) })
	if err != nil {
		return nil, err
	}
	rings, err := decodeAll(records, ringsKey, func() *pb.RingRecord { return new(pb.RingRecord) })
	if err != nil {
		return nil, err
	}

	m := &Machine{config: config, members: map[string]*member{}, byName: map[string]*run{}, bench: bench{}, absent: len(members), unscheduled: true}
	for id, record := range members {
		m.members[id] = &member{MemberRecord: record, standing: &pb.Standing{}, absent: true, heard: redialTime}
		m.members[id].noteAbility()
	}
	m.sorted = slices.SortedFunc(maps.Values(m.members), byID)
	for name, record := range jobs {
		spec, err := job.Unmarshal([]byte(record.Spec))
		if err != nil {
			return nil, fmt.Errorf("etcd record %s%s: %w", jobsKey, name, err)
		}
		record.Tally = cmp.Or(record.Tally, &pb.Tally{})
		j := &run{JobRecord: record, ring: cmp.Or(rings[name], &pb.RingRecord{}), furthest: record.Tally.Step}
		j.setSpec(spec)
		m.jobs, m.byName[name] = append(m.jobs, j), j
	}
	slices.SortFunc(m.jobs, func(a, b *run) int {
		return cmp.Or(a.Submitted.AsTime().Compare(b.Submitted.AsTime()), cmp.Compare(a.Name, b.Name))
	})
	for _, j := range m.jobs {
		m.takeOver(j)
	}
	return m, nil
}

// takeOver carries on with a job that an earlier leader left.
func (m *Machine) takeOver(j *run) {
	if j.deleting() {
		return
	}
	if !j.active() {
		m.announcePhase(j)
		return
	}
	m.gather(j, reasonFailover)
	if len(j.ring.Workers) == 0 || j.ring.Lineage != j.Lineage {
		return
	}
	for _, seat := range j.ring.Workers {
		// A write that was cut short can leave a member in the records of two rings.
		if w := m.members[seat.Id]; w == nil || w.job != nil {
			return
		}
	}
	for _, seat := range j.ring.Workers {
		w := m.members[seat.Id]
		m.assign(w, j)
		w.wanted = j
	}
	m.seat(j)
}

// Reopened tells a local coordinator that the workers of its last run ended with it.
type Reopened struct{}

func (Reopened) apply(m *Machine) error {
	for _, j := range m.jobs {
		if j.active() {
			m.setPhase(j, pb.JobRecord_PAUSED)
		}
	}
	for _, w := range slices.Clone(m.sorted) {
		m.evict(w, "its run has ended")
	}
	return nil
}
