package machine_test

import (
	"fmt"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	"github.com/lockstep/lockstep/coordinator/internal/machine"
	"github.com/lockstep/lockstep/job"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
	"github.com/lockstep/lockstep/tensor"
)

// pool is a machine whose workers obey at once, and never get past step 0.
type pool struct {
	testing.TB
	*machine.Machine
	standings map[string]*pb.Standing
	// seated is the workers that were in a ring at the last look, and moves how often they have since been given a job.
	seated  map[string]bool
	moves   int
	tickets int
}

func newPool(t testing.TB) *pool {
	m, err := machine.New(machine.Config{DeadAfter: math.MaxInt64}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &pool{TB: t, Machine: m, standings: map[string]*pb.Standing{}}
}

func (p *pool) try(ev machine.Event) error {
	effects, refusal := p.Apply(ev)
	for orders := effects.Orders; len(orders) > 0; orders = orders[1:] {
		to, order := orders[0].To, orders[0].Order
		was := p.standings[to]
		now := &pb.Standing{Stage: pb.Standing_HALTED, Ticket: was.Ticket, Generation: was.Generation, Orders: was.Orders}
		if prepare := order.GetPrepare(); prepare != nil {
			if now.Ticket, now.Generation, now.Orders = prepare.Ticket, 0, now.Orders+1; now.Ticket == "" {
				now.Stage = pb.Standing_IDLE
			} else if p.seated[to] {
				p.moves++
			}
		} else if form := order.GetForm(); form != nil {
			now.Stage, now.Generation, now.Orders = pb.Standing_TRAINING, form.Ring.Generation, now.Orders+1
		}
		p.standings[to] = now
		effects, _ = p.Apply(machine.Reported{Member: to, Report: &pb.Report{Kind: &pb.Report_Standing{Standing: now}}})
		orders = append(orders, effects.Orders...)
	}
	return refusal
}

func (p *pool) do(ev machine.Event) {
	if err := p.try(ev); err != nil {
		p.Fatal(err)
	}
}

func (p *pool) joining(id string, models ...string) machine.Event {
	p.standings[id] = &pb.Standing{}
	return machine.Joined{Hello: &pb.Hello{Protocol: pb.Protocol, Numerics: tensor.Numerics, Member: &pb.MemberRecord{Id: id, Address: id, Models: models}}}
}

// want is what a job asks of a pool.
type want struct {
	name, model           string
	priority, least, most int
}

func (p *pool) submission(w want) machine.Submitted {
	p.tickets++
	spec := &job.Spec{Steps: 100, Name: w.name, Priority: w.priority, Workers: job.Workers{Min: w.least, Max: w.most}}
	spec.Model, spec.Shards = map[string]any{"name": w.model}, w.most
	return machine.Submitted{Request: &pb.SubmitRequest{Ticket: fmt.Sprint(p.tickets)}, Spec: spec}
}

func cancel(name string) machine.Event {
	return machine.Steered{Request: &pb.SteerRequest{Job: name, Action: pb.SteerRequest_CANCEL}}
}

// rings returns the size and the generation of each job's.
func (p *pool) rings() (sizes map[string]int, generations map[string]int64) {
	cluster, _ := p.Status("")
	sizes, generations = map[string]int{}, map[string]int64{}
	p.seated, p.moves = map[string]bool{}, 0
	for _, j := range cluster.Jobs {
		for _, seat := range j.Workers {
			p.seated[seat.Id] = true
		}
		sizes[j.Name], generations[j.Name] = len(j.Workers), j.Generation
	}
	return sizes, generations
}

// feasible is Hall's condition: every set of jobs can be run by as many workers as its jobs are to have.
func feasible(jobs []want, sizes map[string]int, workers [][]string) bool {
	for set := uint(1); set < 1<<len(jobs); set++ {
		wanted, able, models := 0, 0, map[string]bool{}
		for rest := set; rest > 0; rest &= rest - 1 {
			j := jobs[bits.TrailingZeros(rest)]
			wanted, models[j.model] = wanted+sizes[j.name], true
		}
		for _, has := range workers {
			if slices.ContainsFunc(has, func(model string) bool { return models[model] }) {
				able++
			}
		}
		if wanted > able {
			return false
		}
	}
	return true
}

// unfairness returns a way in which a job could have had more, at the cost only of those with less right.
func unfairness(jobs []want, sizes map[string]int, workers [][]string) string {
	for i, j := range jobs {
		size := sizes[j.name]
		if size > j.most || size > 0 && size < j.least {
			return fmt.Sprintf("%s is out of its bounds", j.name)
		}
		better := maps.Clone(sizes)
		better[j.name] = max(size+1, j.least)
		for k, other := range jobs {
			switch has := sizes[other.name]; {
			case k == i, other.priority > j.priority:
			case other.priority < j.priority, size == 0 && k > i:
				better[other.name] = 0
			case size == 0:
				better[other.name] = min(has, other.least)
			default:
				better[other.name] = min(has, max(other.least, size+1))
			}
		}
		if size < j.most && feasible(jobs, better, workers) {
			return fmt.Sprintf("%s could have %d", j.name, better[j.name])
		}
	}
	return ""
}

func TestSharesAreFairAndStable(t *testing.T) {
	for seed := range uint64(300) {
		random, p := rand.New(rand.NewPCG(seed, 0)), newPool(t)
		models := []string{"a", "b", "c"}[:1+seed%3]
		var jobs []want
		var workers [][]string
		for event := range 24 {
			before, _ := p.rings()
			switch choice := random.IntN(6); {
			case choice < 3:
				has := slices.DeleteFunc(slices.Clone(models), func(string) bool { return len(models) > 1 && random.IntN(3) == 0 })
				workers = append(workers, has)
				p.do(p.joining(fmt.Sprint("w", event), has...))
			case choice < 5 && len(jobs) < 6:
				least := 1 + random.IntN(3)
				jobs = append(jobs, want{fmt.Sprint("j", event), models[random.IntN(len(models))], random.IntN(2), least, least + random.IntN(5)})
				p.do(p.submission(jobs[len(jobs)-1]))
			case len(jobs) > 0:
				i := random.IntN(len(jobs))
				p.do(cancel(jobs[i].name))
				jobs = slices.Delete(jobs, i, i+1)
			}

			moves := p.moves
			sizes, generations := p.rings()
			if fault := unfairness(jobs, sizes, workers); fault != "" {
				t.Fatalf("seed %d, event %d: %s: jobs %v have %v of the workers %v", seed, event, fault, jobs, sizes, workers)
			}
			given := 0
			for name, size := range before {
				given += max(0, size-sizes[name])
			}
			if len(models) == 1 && moves > given {
				t.Fatalf("seed %d, event %d: %d workers moved to get from %v to %v", seed, event, moves, before, sizes)
			}
			// A worker that can run nothing makes the machine think again, and must change nothing.
			p.do(p.joining("useless"))
			p.do(machine.StreamClosed{Member: "useless"})
			if _, now := p.rings(); !maps.Equal(now, generations) {
				t.Fatalf("seed %d, event %d: the rings went from %v to %v for no reason", seed, event, generations, now)
			}
		}
	}
}

func TestLimitsOfJobsAndMembers(t *testing.T) {
	p := newPool(t)
	refuses := func(ev machine.Event, phrase string) {
		t.Helper()
		if err := p.try(ev); !strings.Contains(status.Convert(err).Message(), phrase) {
			t.Fatalf("want a refusal with %q, got %v", phrase, err)
		}
	}
	named := func(i int) machine.Submitted { return p.submission(want{fmt.Sprint("j", i), "m", 0, 1, 1}) }
	for i := range 1000 {
		p.do(named(i))
	}
	refuses(named(1000), "limit of 1000 unfinished jobs")
	p.do(named(999))
	p.do(cancel("j0"))
	p.do(named(1000))
	refuses(p.joining("w", strings.Repeat("m", 16<<10)), "more than 16384 bytes")

	p = newPool(t)
	for i := range 257 {
		big := named(i)
		big.Spec.Model["padding"] = strings.Repeat("x", 255<<10+512)
		if i < 256 {
			p.do(big)
		} else {
			refuses(big, "limit of 64 MiB")
		}
	}
}

// BenchmarkAtTheLimits checks the refusals past the limits, and times the events that cost most, with 4,096 members and 10,000 jobs of which 1,000 are running.
func BenchmarkAtTheLimits(b *testing.B) {
	p := newPool(b)
	for i := range 10000 {
		p.do(p.submission(want{fmt.Sprint("j", i), "m", 0, 1, 8}))
		if i < 9000 {
			p.do(cancel(fmt.Sprint("j", i)))
		}
	}
	for i := range 4096 {
		p.do(p.joining(fmt.Sprint("w", i), "m"))
	}
	if p.try(p.joining("one more", "m")) == nil || p.try(p.submission(want{"one more", "m", 0, 1, 1})) == nil {
		b.Fatal("the limits are not reached")
	}
	b.Run("schedule", func(b *testing.B) {
		for b.Loop() {
			p.do(p.submission(want{"j9999", "m", 0, 1, 8}))
		}
	})
	b.Run("status", func(b *testing.B) {
		for b.Loop() {
			p.rings()
		}
	})
	b.Run("tick", func(b *testing.B) {
		for b.Loop() {
			p.do(machine.Tick{})
		}
	})
}

// kill ends a worker of the job's ring, and lets the aftermath pass.
func (p *pool) kill(name string) {
	cluster, _ := p.Status(name)
	p.do(machine.StreamClosed{Member: cluster.Jobs[0].Workers[0].Id})
	for range time.Second / machine.TickInterval {
		p.do(machine.Tick{})
	}
}

// contested returns a pool in which the job "urgent" has so many workers, and "other" all the rest.
func contested(t *testing.T, share int) *pool {
	p := newPool(t)
	for i := range 16 {
		p.do(p.joining(fmt.Sprint("w", i), "m"))
	}
	p.do(p.submission(want{"other", "m", 0, 1, 16}))
	p.do(p.submission(want{"urgent", "m", 1, 1, share}))
	return p
}

func (p *pool) wantRing(name string, size int) {
	p.Helper()
	if sizes, _ := p.rings(); sizes[name] != size {
		p.Fatalf("want %d workers in %s, got %v", size, name, sizes)
	}
}

func TestKillsWithinOneStepDoNotCostAJobItsShare(t *testing.T) {
	p := contested(t, 8)
	for range 7 {
		p.kill("urgent")
		p.wantRing("urgent", 8)
	}
}

func TestShareThatDiesTogetherIsNotReplacedFromOtherJobs(t *testing.T) {
	p := contested(t, 8)
	cluster, _ := p.Status("urgent")
	for _, seat := range cluster.Jobs[0].Workers {
		p.do(machine.StreamClosed{Member: seat.Id})
	}
	p.wantRing("other", 7)
	p.kill("urgent")
	p.wantRing("other", 7)
	p.wantRing("urgent", 0)
}

func TestKillsDuringAReplayDoNotCount(t *testing.T) {
	p := contested(t, 1)
	for _, steps := range []int64{90, 40, 70, 20} {
		cluster, _ := p.Status("urgent")
		j := cluster.Jobs[0]
		for step := range steps {
			progress := &pb.Progress{Generation: j.Generation, Step: step + 1}
			p.do(machine.Reported{Member: j.Workers[0].Id, Report: &pb.Report{Kind: &pb.Report_Progress{Progress: progress}}})
		}
		p.kill("urgent")
		p.wantRing("urgent", 1)
	}
}
