package gauge

import (
	"reflect"
	"testing"
	"time"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

func TestSplitTellsTheNetworkFromASlowMember(t *testing.T) {
	seats := []*pb.Seat{{Id: "fast", Shards: []int32{0, 1}}, {Id: "slow", Shards: []int32{2}}}
	from := &pb.JobStatus{Workers: seats, Times: []*pb.Times{{Step: 1, Seconds: 9, BusySeconds: 9}, {Step: 2, Seconds: 17, BusySeconds: 1}}}
	to := &pb.JobStatus{Workers: seats, Times: []*pb.Times{{Step: 5, Seconds: 41, BusySeconds: 17, NetworkSeconds: 4}, {Step: 4, Seconds: 33, BusySeconds: 15, NetworkSeconds: 3}}}
	want := &Step{Seconds: 8, Workers: []Share{
		{ID: "fast", Shards: 2, Compute: 2, Network: 1, Waiting: 5},
		{ID: "slow", Shards: 1, Compute: 7, Network: 1},
	}}
	if got := Split(from, to, 16*time.Second); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got := Split(from, to, 17*time.Second); got != nil {
		t.Errorf("too short a time gave %+v", got)
	}
	if to.Generation++; Split(from, to, 0) != nil {
		t.Error("two rings were compared")
	}
}
