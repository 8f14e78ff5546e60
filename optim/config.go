package optim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lockstep/lockstep/internal/option"
)

// Config holds the top-level keys of a job file that concern the optimizer. Its zero value means Adam.
type Config struct {
	Optimizer map[string]any `json:"optimizer" help:"the optimizer's name and options"`
	Schedule  map[string]any `json:"schedule" help:"the learning-rate schedule's name and options"`
	Clip      Clip           `json:"clip" help:"limits on the gradient"`
	Penalty   Penalty        `json:"penalty" help:"terms added to the loss"`
	NoDecay   []string       `json:"no_decay,omitempty" help:"name patterns of tensors that get no weight decay and no penalty"`
	Nonfinite string         `json:"nonfinite,omitempty" oneof:"fail skip" help:"what a step does with a NaN or infinite loss or gradient"`
}

// Clip limits the mean gradient, penalties included: first its norm, then each element.
type Clip struct {
	Norm  float64 `json:"norm,omitempty" range:"(0,inf)" help:"largest Euclidean norm of the whole gradient"`
	Value float64 `json:"value,omitempty" range:"(0,inf)" help:"largest magnitude of an element"`
}

// Penalty adds L1*sum(|w|) + L2/2*sum(w*w) to the mean loss.
type Penalty struct {
	L1 float64 `json:"l1,omitempty" range:"[0,inf)" help:"factor of the sum of magnitudes"`
	L2 float64 `json:"l2,omitempty" range:"[0,inf)" help:"factor of half the sum of squares"`
}

// Name returns the optimizer's name.
func (c Config) Name() string { return fmt.Sprint(c.optimizer()["name"]) }

func (c Config) optimizer() map[string]any { return named(c.Optimizer, "adam") }
func (c Config) schedule() map[string]any  { return named(c.Schedule, "constant") }

func named(options map[string]any, fallback string) map[string]any {
	if options["name"] != nil {
		return options
	}
	completed := map[string]any{}
	maps.Copy(completed, options)
	completed["name"] = fallback
	return completed
}

// Canonical checks c and returns it with every default filled in.
func (c Config) Canonical() (Config, error) {
	if _, _, err := c.decode(); err != nil {
		return Config{}, err
	}
	optimizer, optimizerErr := methods.Canonical(c.optimizer())
	schedule, scheduleErr := schedules.Canonical(c.schedule())
	c.Optimizer, c.Schedule = optimizer, schedule
	c.NoDecay = slices.Compact(slices.Sorted(slices.Values(c.NoDecay)))
	c.Nonfinite = cmp.Or(c.Nonfinite, "fail")
	return c, errors.Join(optimizerErr, scheduleErr)
}

// DependsOnLength reports whether the schedule's rates depend on the job's number of steps.
func (c Config) DependsOnLength() bool {
	schedule, err := schedules.Decode(c.schedule())
	return err == nil && schedule.DependsOnLength()
}

func (c Config) decode() (Method, Schedule, error) {
	// A Config written in Go has not met its own tags yet.
	if err := option.Decode(option.Encode(c), &Config{}); err != nil {
		return nil, nil, err
	}
	method, err := methods.Decode(c.optimizer())
	if err != nil {
		return nil, nil, option.At("optimizer", err)
	}
	schedule, err := schedules.Decode(c.schedule())
	if err != nil {
		return nil, nil, option.At("schedule", err)
	}
	return method, schedule, c.checkTogether(method, schedule)
}

func (c Config) checkTogether(method Method, schedule Schedule) error {
	rule, isRule := method.(Rule)
	floor, hasFloor := schedule.(interface{ floor() float64 })
	switch {
	case isRule && hasFloor && floor.floor() > rule.Rate():
		return option.At("schedule", option.At("min_lr",
			fmt.Errorf("%g is above optimizer.lr (%g), so the rate would rise: lower it", floor.floor(), rule.Rate())))
	case !isRule && c.Clip != Clip{}:
		return option.At("clip", fmt.Errorf("%s needs true gradients for its line search: remove clip", c.Name()))
	case !isRule && schedule != Schedule(constant{}):
		return option.At("schedule", fmt.Errorf("%s finds the length of each step by a line search: remove schedule", c.Name()))
	}
	return nil
}
