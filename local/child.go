package local

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/logs"
	"github.com/lockstep/lockstep/model/torch"
	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/worker"
)

// A worker has two pipes to its supervisor, which carry JSON. It reads a
// briefing from the first, so the token is in no command line. When it meets
// a trap it writes that to the second, and waits for a release on the first.
const (
	ordersFD = 3
	trapsFD  = 4
)

type briefing struct {
	ID, Address, Token, Cache string
	Threads                   int
	Python                    torch.Python
	Traps                     []trap
}

// trap holds a worker at an exact point, so that a fault can strike there.
type trap struct {
	// Fault is an index into Config.Faults.
	Fault int
	Phase worker.Phase
	// Step is the least number of steps done; in a trap that was met, the actual number.
	Step int64
}

type release struct {
	// Flip has the worker corrupt its state first.
	Flip bool
}

// Worker is the whole life of a process that Config.Command starts. It leaves
// the job when ctx ends, and exits at once if its supervisor is gone.
func Worker(ctx context.Context) error {
	orders := json.NewDecoder(os.NewFile(ordersFD, "orders"))
	var b briefing
	if err := orders.Decode(&b); err != nil {
		return fmt.Errorf("this command is only for `coord run` to start: %w", err)
	}
	t := &traps{set: b.Traps, sprung: json.NewEncoder(os.NewFile(trapsFD, "traps")), releases: make(chan release)}
	go func() {
		for r := (release{}); orders.Decode(&r) == nil; {
			t.releases <- r
		}
		os.Exit(1)
	}()

	torch.Allow(b.Python)
	cache, err := data.OpenCache(b.Cache)
	if err != nil {
		return err
	}
	config := worker.Config{Join: []string{b.Address}, Token: b.Token, ID: b.ID, Threads: b.Threads, Cache: cache, Log: logs.New(os.Stdout, zap.InfoLevel)}
	if len(b.Traps) > 0 {
		config.Observe = t.observe
	}
	return worker.Run(ctx, config)
}

type traps struct {
	mu       sync.Mutex
	set      []trap
	sprung   *json.Encoder
	releases chan release
}

func (t *traps) observe(moment worker.Moment) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.set = slices.DeleteFunc(t.set, func(trap trap) bool {
		if trap.Phase != moment.Phase || moment.Step < trap.Step {
			return false
		}
		trap.Step = moment.Step
		_ = t.sprung.Encode(trap)
		if (<-t.releases).Flip {
			flipBit(moment.State)
		}
		return true
	})
}

// flipBit changes the largest tensor of the model by a little, as faulty memory might.
func flipBit(state *tensor.State) {
	const inMantissa = 2 // a byte of a float32; its lowest bit is 1/128 of the value
	var largest []byte
	for _, t := range state.Tensors() {
		if strings.HasPrefix(t.Name, "model.") && len(t.Bytes) > len(largest) {
			largest = t.Bytes
		}
	}
	if len(largest) > inMantissa {
		largest[inMantissa] ^= 1
	}
}
