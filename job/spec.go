package job

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/lockstep/lockstep/data"
	"github.com/lockstep/lockstep/internal/option"
)

const (
	specFormat = 1
	// maxSpecBytes leaves room for the defaults of a full job file, and fits in one value of etcd.
	maxSpecBytes = 1 << 20
	maxSteps     = 1e15
)

// Spec is a sealed job: every default is filled in, and files are named by their
// content. Its methods need no model or optimizer to be registered.
type Spec struct {
	Format int `json:"format"`
	// Numerics is the tensor.Numerics of the program that sealed the job.
	Numerics int `json:"numerics"`
	Settings
	// Data is the content id of the prepared data.
	Data    string `json:"data"`
	Shuffle bool   `json:"shuffle"`
	// Init and From are the content ids of the weights in model.init and --from, if any.
	Init string `json:"init,omitempty"`
	From string `json:"from,omitempty"`
	// Steps is the job's whole length.
	Steps         int64 `json:"steps" range:"[1,1e15]"`
	StepsPerEpoch int64 `json:"steps_per_epoch" range:"[1,1e15]"`
	// Paced says that the schedule's rates depend on Steps.
	Paced bool `json:"paced"`
	// Probe, in a checkpoint's spec, names the outside arithmetic that the run has used, if any.
	Probe string `json:"probe,omitempty"`

	source *node // the job file, for errors; nil once the spec has been sent
}

// Marshal returns the spec as canonical JSON.
func (s *Spec) Marshal() []byte { return canonicalJSON(s) }

func canonicalJSON(v any) []byte {
	text, err := json.Marshal(option.Encode(v))
	if err != nil {
		panic(fmt.Sprintf("job: an option's default is not plain, finite data: %v", err))
	}
	return text
}

var contentID = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Unmarshal reads what Marshal wrote, and checks it as it would a stranger's.
func Unmarshal(b []byte) (*Spec, error) {
	spec, err := unmarshal(b)
	if err != nil {
		return nil, fmt.Errorf("cannot read the job's spec: %w", err)
	}
	return spec, nil
}

func unmarshal(b []byte) (*Spec, error) {
	if len(b) > maxSpecBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d: use fewer options", len(b), maxSpecBytes)
	}
	var plain map[string]any
	decoder := json.NewDecoder(bytes.NewReader(b))
	decoder.UseNumber()
	if err := decoder.Decode(&plain); err != nil {
		return nil, err
	}
	if format := fmt.Sprint(plain["format"]); format != fmt.Sprint(specFormat) {
		return nil, fmt.Errorf("it has format %.20s, and this program reads format %d: use the version of Lockstep that wrote it", format, specFormat)
	}
	if _, err := json.Marshal(option.Encode(plain)); err != nil { // 1e999 is JSON, but could not be written back
		return nil, err
	}
	spec := &Spec{Settings: defaultSettings()}
	if err := option.Decode(plain, spec); err != nil {
		return nil, err
	}
	if spec.Steps == 0 || spec.StepsPerEpoch == 0 || spec.Data == "" {
		return nil, errors.New("it lacks steps, steps_per_epoch or data")
	}
	for _, id := range spec.Files() {
		if !contentID.MatchString(id) {
			return nil, fmt.Errorf("%.80q is not a content id", id)
		}
	}
	return spec, spec.check()
}

// identity returns all that affects the job's bits, under the keys that a user would change.
func (s *Spec) identity() map[string]any {
	identity, _ := option.Encode(s.Training).(map[string]any)
	identity["numerics"] = s.Numerics
	identity["data"] = map[string]any{"content": s.Data, "shuffle": s.Shuffle}
	if s.From != "" {
		identity["from"] = s.From
	} else if s.Init != "" {
		identity["init"] = s.Init
	}
	if s.Paced {
		identity["steps"] = s.Steps
	}
	return identity
}

// RunID returns a hash of all that affects the job's bits, and of nothing else.
func (s *Spec) RunID() string {
	identity := s.identity()
	if !s.RoundsGradient() {
		delete(identity, "wire") // so that runs saved without the key keep their ids
	}
	sum := sha256.Sum256(canonicalJSON(identity))
	return hex.EncodeToString(sum[:16])
}

// Files returns the content ids of the files that Build needs in its cache.
func (s *Spec) Files() []string {
	return slices.DeleteFunc([]string{s.Data, s.weights()}, func(id string) bool { return id == "" })
}

// weights returns the content id of the initial weights, or "" if they come from the seed.
func (s *Spec) weights() string {
	if s.From != "" {
		return s.From
	}
	return s.Init
}

// ModelName returns the name that the job's model is registered under.
func (s *Spec) ModelName() string { return fmt.Sprint(s.Model["name"]) }

// OptimizerName returns the name that the job's optimizer is registered under,
// or "" if the model trains itself.
func (s *Spec) OptimizerName() string {
	if len(s.Optimizer) == 0 {
		return ""
	}
	return s.Config.Name()
}

func (s *Spec) plan(dataset *data.Dataset) data.Plan {
	return data.NewPlan(dataset.Train.Rows(), int(s.Batch), s.Shards, s.Seed, s.Shuffle)
}
