package job

import (
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/optim"
)

// Settings are the keys that a job file and its sealed Spec spell alike.
// They do not affect the bits unless they are in Training.
type Settings struct {
	Name       string     `json:"name"`
	Workers    Workers    `json:"workers"`
	Checkpoint Checkpoint `json:"checkpoint"`
	// Priority orders the jobs of a cluster: a higher one takes workers from a lower.
	Priority int `json:"priority" range:"[-1000,1000]"`
	Training
}

// Training holds the settings that affect the bits.
type Training struct {
	Seed uint64 `json:"seed"`
	// Model holds the model's options, without init.
	Model map[string]any `json:"model"`
	optim.Config
	Batch     BatchSize  `json:"batch"`
	Shards    int        `json:"shards" range:"[1,1024]"`
	EarlyStop *EarlyStop `json:"early_stop"`
	// Wire is the type that the gradient is summed and sent in.
	Wire string `json:"wire,omitempty" oneof:"float32 bf16"`
}

// RoundsGradient reports whether the gradient's running sum is rounded to bfloat16.
func (t *Training) RoundsGradient() bool { return t.Wire == "bf16" }

func defaultSettings() Settings {
	return Settings{
		Workers:    Workers{Min: 1},
		Checkpoint: Checkpoint{Every: Interval{Duration: 30 * time.Second}, Keep: 3},
		Training:   Training{Batch: 32, Shards: 8, Wire: "float32"},
	}
}

// Workers bounds the size of the job's ring.
type Workers struct {
	Min int `json:"min" range:"[1,inf)"`
	// Max is the number of shards unless the job file says otherwise.
	Max int `json:"max" range:"[1,inf)"`
}

// Checkpoint says how often the state is saved, and how many copies stay.
type Checkpoint struct {
	Every Interval `json:"every"`
	Keep  int      `json:"keep" range:"[1,100000]"`
}

// EarlyStop ends a job once Patience evaluations in a row have failed to lower
// the best loss by more than MinDelta.
type EarlyStop struct {
	Patience int64   `json:"patience" range:"[1,inf)"`
	MinDelta float64 `json:"min_delta" range:"[0,inf)"`
}

// DecodeOption fills in the defaults, which apply only once early_stop is given.
func (e *EarlyStop) DecodeOption(value any) error {
	type plain EarlyStop
	*e = EarlyStop{Patience: 3}
	return option.Decode(value, (*plain)(e))
}

// Interval is a time or a number of steps. The other field is zero.
type Interval struct {
	Duration time.Duration
	Steps    int64
}

// DecodeOption reads a duration such as 30s, or a number of steps.
func (i *Interval) DecodeOption(value any) error {
	*i = Interval{}
	var err error
	if text, ok := value.(string); ok {
		i.Duration, err = time.ParseDuration(text)
	} else {
		err = option.Decode(value, &i.Steps)
	}
	if err != nil || i.Duration <= 0 && i.Steps <= 0 {
		return fmt.Errorf("must be a time such as 30s, 5m or 1h, or a number of steps above 0, not %.60s", canonicalJSON(value))
	}
	return nil
}

// EncodeOption is the inverse of DecodeOption.
func (i Interval) EncodeOption() any {
	if i.Steps > 0 {
		return i.Steps
	}
	return i.Duration.String()
}

// BatchSize is the number of rows in a step, over all workers.
type BatchSize int

// fullBatch trains on every row in each step.
const fullBatch BatchSize = 0

// DecodeOption reads a number of rows, or the word full.
func (b *BatchSize) DecodeOption(value any) error {
	if value == "full" {
		*b = fullBatch
		return nil
	}
	if err := option.Decode(value, (*int)(b)); err != nil || *b < 1 {
		return fmt.Errorf("must be a number of rows above 0 (without quotes), or full, not %.60s", canonicalJSON(value))
	}
	return nil
}

// EncodeOption is the inverse of DecodeOption.
func (b BatchSize) EncodeOption() any {
	if b == fullBatch {
		return "full"
	}
	return int(b)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// check refuses what no single key's range can.
func (s *Settings) check() error {
	switch {
	case !validName.MatchString(s.Name):
		return option.At("name", fmt.Errorf("%.120q cannot name a job, as the name becomes a folder and a key in etcd: "+
			"set name to 1 to 100 of A-Z, a-z, 0-9, '.', '_' and '-', starting with a letter or digit", s.Name))
	case s.Model == nil:
		return option.At("model", errors.New("is missing: add one, such as model: {layers: [{dense: 16}, relu, {dense: 3}], loss: cross_entropy}"))
	case s.Workers.Min > s.Shards:
		return option.At("workers", option.At("min", fmt.Errorf("is %d, but a ring has at most one worker for each of the %d shards: lower it, or raise shards", s.Workers.Min, s.Shards)))
	case s.Workers.Min > s.Workers.Max:
		return option.At("workers", option.At("min", fmt.Errorf("is %d, above max, which is %d: lower it, or raise max", s.Workers.Min, s.Workers.Max)))
	}
	return nil
}
