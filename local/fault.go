package local

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/worker"
)

// The kinds of Fault.
const (
	// Kill is SIGKILL.
	Kill = "kill"
	// Freeze is SIGSTOP, and SIGCONT once the worker has been evicted.
	Freeze = "freeze"
	// Leave is SIGTERM.
	Leave = "leave"
	// Join starts one more worker.
	Join = "join"
	// Flip corrupts one bit of the worker's weights.
	Flip = "flip"
)

var (
	faultKinds  = []string{Kill, Freeze, Leave, Join, Flip}
	faultPhases = []string{string(worker.Compute), string(worker.Reduce), string(worker.Checkpoint), string(worker.Heal)}
)

// Fault is a scripted fault. It strikes once, the first time that its worker is in the phase with Step or more steps done.
type Fault struct {
	Kind string
	// Worker counts from 0 in the order of starting; a replacement has its predecessor's number. A Join ignores it.
	Worker int
	Step   int64
	Phase  worker.Phase
}

// ParseFault reads a fault such as "kill:worker=1,step=50,phase=reduce".
func ParseFault(text string) (Fault, error) {
	fault, err := parseFault(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil {
		return Fault{}, fmt.Errorf("--fault %s: %w (an example is kill:worker=1,step=50,phase=reduce)", text, err)
	}
	return fault, nil
}

func parseFault(text string) (Fault, error) {
	kind, settings, _ := strings.Cut(text, ":")
	if !slices.Contains(faultKinds, kind) {
		return Fault{}, option.Unknown("fault", kind, faultKinds)
	}
	fault := Fault{Kind: kind, Step: 1, Phase: worker.Compute}
	for setting := range strings.FieldsFuncSeq(settings, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(setting, "=")
		number, err := strconv.ParseUint(value, 10, 62)
		switch {
		case key == "phase" && !slices.Contains(faultPhases, value):
			return Fault{}, option.Unknown("phase", value, faultPhases)
		case key == "phase":
			fault.Phase = worker.Phase(value)
		case key != "worker" && key != "step":
			return Fault{}, option.Unknown("key", key, []string{"worker", "step", "phase"})
		case err != nil:
			return Fault{}, fmt.Errorf("%s must be a whole number from 0, not %q", key, value)
		case key == "worker":
			fault.Worker = int(number)
		default:
			fault.Step = int64(number)
		}
	}
	return fault, nil
}

func (f Fault) String() string {
	return fmt.Sprintf("%s:worker=%d,step=%d,phase=%s", f.Kind, f.Worker, f.Step, f.Phase)
}

func checkFaults(faults []Fault, workers int) error {
	for _, f := range faults {
		if f.Kind == Join {
			workers++
		}
	}
	for _, f := range faults {
		switch {
		case f.Kind != Join && f.Worker >= workers:
			return fmt.Errorf("--fault %s: the workers are numbered from 0 to %d", f, workers-1)
		case f.Kind == Flip && f.Phase != worker.Compute:
			return fmt.Errorf("--fault %s: a flip strikes only in phase compute", f)
		}
	}
	return nil
}
