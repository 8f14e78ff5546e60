package job

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lockstep/lockstep/internal/option"
	"github.com/lockstep/lockstep/model/torch"
)

const startOver = "--fresh to start over, or another --dir or name to keep both"

// Continues returns nil if s goes on from a run of old that has done so many steps.
// Otherwise it names what changed, and the ways out. If s has no From it takes
// that of old, so that --from is needed only once.
func (s *Spec) Continues(old *Spec, stepsDone int64) error {
	next := *s
	next.From = cmp.Or(s.From, old.From)
	if next.RunID() != old.RunID() {
		return s.source.locate(next.explainChange(old))
	}
	if s.Steps < stepsDone {
		return s.source.locate(option.At(s.lengthKey(), fmt.Errorf("the job has %d steps, but its run has already done %d: raise epochs or steps to continue it, or use %s",
			s.Steps, stepsDone, startOver)))
	}
	s.From = next.From
	return nil
}

// lengthKey returns the key of the job file that set the length.
func (s *Spec) lengthKey() string {
	if s.source != nil {
		if steps := s.source.child("steps"); steps == nil || !same(steps.scalar, s.Steps) {
			return "epochs"
		}
	}
	return "steps"
}

func (s *Spec) explainChange(old *Spec) error {
	switch {
	case s.Numerics != old.Numerics:
		return fmt.Errorf("the run began with numerics version %d, and this program has version %d, so the bits would differ: "+
			"resume it with the older Lockstep, or use --fresh with --from CHECKPOINT to go on from its weights", old.Numerics, s.Numerics)
	case s.ModelName() == torch.Name && old.ModelName() == torch.Name && !same(s.Model["source"], old.Model["source"]):
		return option.At("model", option.At("file", errors.New("its content changed since the run began: restore it to resume the run, or use "+startOver+"; --from CHECKPOINT starts from its weights")))
	case s.Data != old.Data:
		return option.At("data", errors.New("the content of the files, or the options that say how to read them (label, holdout, split_seed and the like, or the kind of loss), "+
			"changed since the run began: restore them to resume it, or use "+startOver))
	case s.From != old.From:
		return errors.New("--from: the run did not start from these weights: leave it out to resume the run, or use " + startOver)
	}
	path, was, now := firstChange(old.identity(), s.identity())
	var err error
	switch path[0] {
	case "init":
		return option.At("model", option.At("init", errors.New("the initial weights changed since the run began: restore them to resume it, or use "+startOver)))
	case "steps":
		return option.At(s.lengthKey(), fmt.Errorf("the run began with %d steps and the job now has %d, but the schedule's rates depend on the length: "+
			"use --set epochs=null --set steps=%[1]d to resume it, or %[3]s; --from CHECKPOINT starts from its weights", old.Steps, s.Steps, startOver))
	default:
		err = fmt.Errorf("the run began with %.300s and the job now has %.300s: use --set '%s=%[1]s' to resume it, %[4]s; --from CHECKPOINT starts from its weights",
			canonicalJSON(was), canonicalJSON(now), path, startOver)
	}
	return &option.Error{Path: path, Err: err}
}

func same(a, b any) bool { return bytes.Equal(canonicalJSON(a), canonicalJSON(b)) }

// firstChange returns the deepest path that explains how two unequal pieces of plain data differ, and its two values.
func firstChange(old, current any) (path option.Path, was, now any) {
	descend := func(key, old, current any) (option.Path, any, any) {
		path, was, now := firstChange(old, current)
		return append(option.Path{key}, path...), was, now
	}
	oldMap, _ := old.(map[string]any)
	currentMap, _ := current.(map[string]any)
	if oldMap != nil && currentMap != nil {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(currentMap))
		slices.Sort(keys)
		// Another name explains why the other keys differ, and another batch or schedule why the length does.
		for _, key := range slices.Insert(keys, 0, "name") {
			if !same(oldMap[key], currentMap[key]) {
				return descend(key, oldMap[key], currentMap[key])
			}
		}
	}
	oldList, _ := old.([]any)
	currentList, _ := current.([]any)
	// A list of single values, such as betas, is one setting.
	isMap := func(value any) bool { _, ok := value.(map[string]any); return ok }
	if len(oldList) == len(currentList) && slices.ContainsFunc(oldList, isMap) {
		for i := range oldList {
			if !same(oldList[i], currentList[i]) {
				return descend(i, oldList[i], currentList[i])
			}
		}
	}
	return nil, old, current
}
