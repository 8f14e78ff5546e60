package local

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lockstep/lockstep/client"
	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

const (
	// stopLimit is how long an interrupted job gets to finish its step and checkpoint.
	stopLimit = time.Minute

	// Each worker may crash, or be killed from outside, this often while the job gets no further.
	maxCrashes = 3
	maxKills   = 20
)

// supervisor keeps a run's workers going, and sees the job to its end. One
// goroutine owns it; others hand it work through tasks.
type supervisor struct {
	*Config
	cluster *cluster
	// ctx outlasts an interruption, and ends with the supervisor.
	ctx   context.Context
	tasks chan func()

	processes map[*process]bool
	nextSlot  int
	ring      *pb.RingEvent
	step      int64
	// waiting is set while the job has no ring to wait for.
	waiting bool

	furthest       int64
	crashes, kills int
	striker

	interrupted error
	result      *pb.Result
	err         error
}

func supervise(ctx context.Context, config *Config, c *cluster, needsWorkers bool) (*pb.Result, error) {
	// Linux kills a worker when the thread that started it ends, so this one must last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &supervisor{Config: config, cluster: c, ctx: own, tasks: make(chan func()), processes: map[*process]bool{}}
	s.struck = make([]bool, len(s.Faults))
	defer s.endProcesses()
	defer stop()

	go func() {
		_, err := c.client.Watch(own, s.Spec.Name, func(event *pb.Event) { s.do(func() { s.saw(event) }) })
		if err != nil {
			s.do(func() { s.fail(err) })
		}
	}()
	for needsWorkers && s.nextSlot < s.Workers {
		s.addWorker()
	}
	for interrupt := ctx.Done(); s.result == nil && s.err == nil; {
		select {
		case task := <-s.tasks:
			task()
		case <-interrupt:
			interrupt = nil
			s.interrupt(context.Cause(ctx))
		}
	}
	return s.result, s.err
}

// do runs task on the supervisor's goroutine, unless the run is over.
func (s *supervisor) do(task func()) {
	select {
	case s.tasks <- task:
	case <-s.ctx.Done():
	}
}

func (s *supervisor) after(d time.Duration, task func()) {
	time.AfterFunc(d, func() { s.do(task) })
}

func (s *supervisor) announce(event *pb.Event) {
	event.Time = timestamppb.Now()
	s.See(event)
}

func (s *supervisor) saw(event *pb.Event) {
	switch kind := event.Kind.(type) {
	case *pb.Event_Done:
		s.finish(kind.Done)
		return
	case *pb.Event_Failed:
		s.fail(errors.New(kind.Failed.Error))
		return
	case *pb.Event_Ring:
		s.ring, s.step, s.waiting = kind.Ring, kind.Ring.Step, false
	case *pb.Event_Progress:
		if s.step = kind.Progress.Step; s.step > s.furthest {
			s.furthest, s.crashes, s.kills = s.step, 0, 0
		}
		s.recovered(kind.Progress.Generation, event.Time.AsTime())
	case *pb.Event_Waiting:
		s.waiting = !kind.Waiting.Paused
		if kind.Waiting.Paused && s.interrupted != nil {
			s.stopped(fmt.Sprintf("step %d is saved", kind.Waiting.Step))
			return
		}
	}
	s.See(event)
	s.checkQuorum()
}

// finish saves the model, and only then tells of the result.
func (s *supervisor) finish(result *pb.Result) {
	_, err := s.cluster.client.Export(s.ctx, s.Spec.Name, filepath.Join(s.Dir, ModelName))
	if err = errors.Join(err, s.unstruck()); err != nil {
		s.fail(err)
		return
	}
	s.sumUpFaults()
	s.announce(&pb.Event{Kind: &pb.Event_Done{Done: result}})
	s.result = result
}

func (s *supervisor) fail(err error) {
	if s.err == nil {
		s.announce(&pb.Event{Kind: &pb.Event_Failed{Failed: &pb.FailedEvent{Error: err.Error()}}})
		s.err = &client.Failure{Err: err}
	}
}

// interrupt pauses the job, which checkpoints it.
func (s *supervisor) interrupt(cause error) {
	s.interrupted = cause
	s.after(stopLimit, func() { s.stopped(fmt.Sprintf("no checkpoint could be taken in %s", stopLimit)) })
	s.pause()
}

// pause first waits for a worker that a fault has frozen, which may hold the only state.
func (s *supervisor) pause() {
	for p := range s.processes {
		if p.frozen {
			s.after(memberPoll, s.pause)
			return
		}
	}
	// It fails only if the job has ended, and then that news is on its way.
	if status, err := s.cluster.client.Pause(s.ctx, s.Spec.Name); err == nil && status.State == "paused" {
		s.stopped(fmt.Sprintf("step %d is saved", status.Checkpoint.GetStep()))
	}
}

func (s *supervisor) stopped(how string) {
	if errors.Is(s.interrupted, context.DeadlineExceeded) {
		s.fail(fmt.Errorf("%w; %s, and running again resumes the job", s.interrupted, how))
		return
	}
	s.err = fmt.Errorf("%w; %s, and running again resumes the job", ErrInterrupted, how)
}

// exited replaces a worker that has died, unless workers keep dying.
func (s *supervisor) exited(p *process) {
	delete(s.processes, p)
	switch code := p.cmd.ProcessState.ExitCode(); {
	case code == 0:
		s.checkQuorum()
		return
	case p.struck:
	case code > 0:
		s.crashes++
	default:
		s.kills++
	}
	switch {
	case s.crashes >= maxCrashes*s.Workers, s.kills >= maxKills*s.Workers:
		s.fail(fmt.Errorf("workers keep dying while the job gets no further; the last ended with %s", p.epitaph()))
	case s.NoRespawn:
		s.checkQuorum()
	default:
		s.spawn(p.slot)
	}
}

// checkQuorum ends a run that waits for workers that nothing will start.
func (s *supervisor) checkQuorum() {
	if s.waiting && s.interrupted == nil && len(s.processes) < s.Spec.Workers.Min {
		s.fail(fmt.Errorf("%d workers are left, and the job needs %d: run it again to resume from its last checkpoint", len(s.processes), s.Spec.Workers.Min))
	}
}
