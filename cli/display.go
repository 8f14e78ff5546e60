package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	pb "github.com/lockstep/lockstep/proto/lockstep/v1"
)

// routineEvery spaces out the lines about progress, evaluations and checkpoints, which may come by the hundred.
const routineEvery = 2 * time.Second

// display shows a job's events to a person: the result on stdout, and the rest
// on stderr, with a live bar if that is a terminal.
type display struct {
	stdout io.Writer
	stderr *os.File
	// bar is nil in a pipe.
	bar *bar
	// shown holds when each routine kind of event last got a line.
	shown map[string]time.Time
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

func newDisplay(stdout io.Writer, stderr *os.File) *display {
	d := &display{stdout: stdout, stderr: stderr, shown: map[string]time.Time{}}
	if isTerminal(stderr) {
		d.bar = &bar{terminal: stderr}
	}
	return d
}

func (d *display) show(event *pb.Event) {
	routine := func(format string, args ...any) {
		if at := event.Time.AsTime(); at.Sub(d.shown[event.Name()]) >= routineEvery {
			d.shown[event.Name()] = at
			d.line(format, args...)
		}
	}
	switch kind := event.Kind.(type) {
	case *pb.Event_Ring:
		ring := kind.Ring
		d.line("ring %d (%s): %s from step %d", ring.Generation, ring.Reason, plural(len(ring.Workers), "worker"), ring.Step)
	case *pb.Event_Progress:
		if d.bar != nil {
			d.bar.update(kind.Progress, event.Time.AsTime())
		} else {
			routine("%s", progressText(kind.Progress))
		}
	case *pb.Event_Eval:
		routine("epoch %d, step %d: %s", kind.Eval.Epoch, kind.Eval.Step, metricsText(kind.Eval.Eval))
	case *pb.Event_Checkpoint:
		routine("checkpoint at step %d", kind.Checkpoint.Step)
	case *pb.Event_Waiting:
		d.line("waiting at step %d: %s", kind.Waiting.Step, kind.Waiting.Reason)
	case *pb.Event_Warning:
		d.line("warning: %s", kind.Warning.Message)
	case *pb.Event_Fault:
		d.line("fault: %s worker %s (pid %d) at step %d", kind.Fault.Kind, kind.Fault.Worker, kind.Fault.Pid, kind.Fault.Step)
	case *pb.Event_Chaos:
		d.close()
		c := kind.Chaos
		say(d.stdout, "faults  %d (%s, %s), %.3f s lost", c.Faults, plural(c.Kills, "kill"), plural(c.Freezes, "freeze"), c.SecondsLost)
	case *pb.Event_Done:
		d.close()
		d.summary(kind.Done)
	}
}

func (d *display) line(format string, args ...any) {
	d.bar.above(func() { say(d.stderr, format, args...) })
}

func (d *display) close() {
	d.bar.close()
	d.bar = nil
}

func (d *display) summary(result *pb.Result) {
	facts := []string{plural(result.Step, "step"), fmt.Sprintf("loss %.4g", result.Loss)}
	if result.StepsRun == 0 {
		facts = append(facts, "already trained")
	} else {
		facts = append(facts, rateText(result.SamplesPerS))
	}
	if result.StepsRedone > 0 {
		facts = append(facts, plural(result.StepsRedone, "step")+" redone")
	}
	say(d.stdout, "done    %s", strings.Join(facts, ", "))
	if result.Reason != nil {
		say(d.stdout, "why     %s", *result.Reason)
	}
	if len(result.Eval) > 0 {
		say(d.stdout, "eval    %s", metricsText(result.Eval))
	}
	say(d.stdout, "digest  %s", result.Digest)
}

func rateText(samplesPerSecond float64) string {
	return humanize.Comma(int64(samplesPerSecond)) + " samples/s"
}

func progressText(p *pb.ProgressEvent) string {
	return fmt.Sprintf("step %d/%d, loss %.4g, %s, %s", p.Step, p.Steps, p.Loss, rateText(p.SamplesPerS), plural(p.RingSize, "worker"))
}
