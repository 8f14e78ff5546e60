package machine_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

// TestScripts runs the files in testdata; -rewrite records their output. Each line of input is one event:
//
//	submit, pause, resume, cancel   the user's, on a job of 100 steps and 4 shards, in lineage L
//	join W [STANDING]               a new stream
//	stand W STANDING                a report on it
//	vote W step=N digest=D
//	close W
//	upload step=N digest=D [lineage=L] [final]
//	tick seconds=N
//	failover                        a new machine, from the records saved so far
//
// A standing is training, halted, paused or finished, with step, digest, lineage, generation and probe if it has them.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		s := &script{T: t, records: map[string][]byte{}, orders: map[string]int64{}, generations: map[string]int64{}}
		s.failover()
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			s.out.Reset()
			for line := range strings.Lines(d.Input) {
				command, args, err := datadriven.ParseLine(line)
				s.must(err)
				s.run(&datadriven.TestData{Pos: d.Pos, Cmd: command, CmdArgs: args})
			}
			if d.Cmd == "given" { // sets the scene
				return ""
			}
			return s.out.String()
		})
	})
}

const ticket = "L"

// script plays the shell and the workers.
type script struct {
	*testing.T
	machine *machine.Machine
	records map[string][]byte
	ticket  string
	// orders and generations hold what each worker has been sent.
	orders, generations map[string]int64
	out                 strings.Builder
}

func (s *script) must(err error) {
	if err != nil {
		s.Fatal(err)
	}
}

func (s *script) optional(d *datadriven.TestData, key string, into any) {
	if d.HasArg(key) {
		d.ScanArgs(s.T, key, into)
	}
}

func (s *script) failover() {
	var err error
	s.machine, err = machine.New(machine.Config{DeadAfter: 2 * time.Second}, s.records)
	s.must(err)
	s.apply(machine.Tick{})
}

func (s *script) run(d *datadriven.TestData) {
	var who string
	if len(d.CmdArgs) > 0 {
		who = d.CmdArgs[0].Key
	}
	replica := &pb.Replica{Lineage: ticket}
	s.optional(d, "lineage", &replica.Lineage)
	s.optional(d, "step", &replica.Step)
	s.optional(d, "digest", &replica.Digest)

	switch d.Cmd {
	case "submit":
		spec, err := job.Unmarshal(fmt.Appendf(nil,
			`{"format": 1, "name": "job", "model": {"name": "m"}, "data": "%064d", "steps": 100, "steps_per_epoch": 10, "shards": 4, "workers": {"max": 4}}`, 0))
		s.must(err)
		s.ticket = replica.Lineage
		s.apply(machine.Submitted{Request: &pb.SubmitRequest{Ticket: s.ticket}, Spec: spec})
	case "pause", "resume", "cancel":
		s.apply(machine.Steered{Request: &pb.SteerRequest{Job: "job", Action: pb.SteerRequest_Action(pb.SteerRequest_Action_value[strings.ToUpper(d.Cmd)])}})
	case "join":
		s.orders[who] = 0
		s.apply(machine.Joined{Hello: &pb.Hello{
			Protocol: pb.Protocol, Numerics: tensor.Numerics, Standing: s.standing(d, who, replica),
			Member: &pb.MemberRecord{Id: who, Address: who + ":1", Models: []string{"m"}},
		}})
	case "stand":
		s.apply(machine.Reported{Member: who, Report: &pb.Report{Kind: &pb.Report_Standing{Standing: s.standing(d, who, replica)}}})
	case "vote":
		vote := &pb.Vote{Generation: s.generations[who], Step: replica.Step, Digest: replica.Digest}
		s.apply(machine.Reported{Member: who, Report: &pb.Report{Kind: &pb.Report_Vote{Vote: vote}}})
	case "close":
		s.apply(machine.StreamClosed{Member: who})
	case "upload":
		s.apply(machine.Uploaded{File: &pb.CheckpointFile{Job: "job", Replica: replica, Final: d.HasArg("final")}})
	case "tick":
		var seconds int
		d.ScanArgs(s.T, "seconds", &seconds)
		for range time.Duration(seconds) * time.Second / machine.TickInterval {
			for _, w := range slices.Sorted(maps.Keys(s.orders)) { // heartbeats
				s.apply(machine.Reported{Member: w, Report: &pb.Report{}})
			}
			s.apply(machine.Tick{})
		}
	case "failover":
		clear(s.orders)
		s.failover()
	default:
		d.Fatalf(s.T, "unknown command %q", d.Cmd)
	}
}

func (s *script) standing(d *datadriven.TestData, who string, replica *pb.Replica) *pb.Standing {
	standing := &pb.Standing{Ticket: s.ticket, Generation: s.generations[who], Orders: s.orders[who], Stage: pb.Standing_HALTED}
	s.optional(d, "generation", &standing.Generation)
	s.optional(d, "probe", &standing.Probe)
	if replica.Digest != "" {
		standing.Holding = replica
	}
	switch {
	case d.HasArg("training"):
		standing.Stage = pb.Standing_TRAINING
	case d.HasArg("paused"), d.HasArg("finished"):
		standing.Cause = &pb.Standing_Ending{Ending: &pb.Ending{Finished: d.HasArg("finished")}}
	case !d.HasArg("halted"):
		return &pb.Standing{}
	}
	return standing
}

func (s *script) say(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

// apply prints an event's effects, in the order in which the shell carries them out.
func (s *script) apply(ev machine.Event) {
	effects, refusal := s.machine.Apply(ev)
	for _, key := range slices.Sorted(maps.Keys(effects.Writes)) {
		s.write(key, effects.Writes[key])
	}
	for _, o := range effects.Orders {
		s.order(o.To, o.Order)
	}
	for _, e := range effects.Evicted {
		s.say("evict %s: %s", e.Member, e.Reason)
	}
	for _, e := range effects.Events {
		s.say("%s", strings.TrimSpace("announce "+e.Event.Name()+" "+cmp.Or(e.Event.GetFailed().GetError(), e.Event.GetWarning().GetMessage(), e.Event.GetWaiting().GetReason(), e.Event.GetRing().GetReason())))
	}
	if refusal != nil {
		s.say("refuse: %s", status.Convert(refusal).Message())
	}
}

func (s *script) write(key string, record proto.Message) {
	if record == nil {
		delete(s.records, key)
		return
	}
	var err error
	s.records[key], err = protojson.Marshal(record)
	s.must(err)
	switch r := record.(type) {
	case *pb.JobRecord:
		line := fmt.Sprintf("save job %s lineage=%s", strings.ToLower(r.Phase.String()), r.Lineage)
		for _, c := range r.Checkpoints {
			line += fmt.Sprintf(" checkpoint=%d", c.Step)
		}
		if r.Probe != "" {
			line += " probe=" + r.Probe
		}
		if r.PauseAt != nil {
			line += " pause"
		}
		s.say("%s", line)
	case *pb.RingRecord:
		s.say("save ring generation=%d workers=%s", r.Generation, ids(r.Workers))
	}
}

func (s *script) order(to string, order *pb.Order) {
	switch o := order.Kind.(type) {
	case *pb.Order_Prepare:
		s.orders[to]++
		s.say("%s: prepare %s", to, cmp.Or(o.Prepare.Name, "nothing"))
	case *pb.Order_Form:
		s.orders[to]++
		ring := o.Form.Ring
		s.generations[to] = ring.Generation
		line := fmt.Sprintf("%s: form generation=%d lineage=%s step=%d sources=%s", to, ring.Generation, ring.Lineage, ring.Step, ids(o.Form.Sources))
		if o.Form.Stored {
			line += " stored"
		}
		if ring.StopAt != nil {
			line += " and stop"
		}
		s.say("%s", line)
	case *pb.Order_Halt:
		s.say("%s: halt gently=%t", to, o.Halt.Gently)
	case *pb.Order_Agreed:
		s.say("%s: upload step=%d", to, o.Agreed.Step)
	default:
		s.say("%s: dismiss", to)
	}
}

func ids(seats []*pb.Seat) string {
	var ids []string
	for _, seat := range seats {
		ids = append(ids, seat.Id)
	}
	return cmp.Or(strings.Join(ids, ","), "none")
}
