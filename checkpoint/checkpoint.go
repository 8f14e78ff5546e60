// Package checkpoint turns a job's state into a safetensors file and back,
// exports the model from it, and keeps such files in a store.
// docs/formats.md describes the files.
package checkpoint

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/internal/safetensors"
	"github.com/lockstep/lockstep/tensor"
)

// formatVersion rises when a file would be misread by an older Lockstep.
const formatVersion = 1

// Keys of the safetensors metadata.
const (
	keyPrefix   = "lockstep."
	keyVersion  = keyPrefix + "version"
	keyKind     = keyPrefix + "kind"
	keyStep     = keyPrefix + "step"
	keyDigest   = keyPrefix + "digest"
	keyRunID    = keyPrefix + "run_id"
	keyJob      = keyPrefix + "job"
	keySchema   = keyPrefix + "schema"
	keyWeights  = keyPrefix + "weights"
	keyAliases  = keyPrefix + "aliases"
	keyChecksum = keyPrefix + "checksum"
)

// The kinds of file.
const (
	kindCheckpoint = "checkpoint"
	kindModel      = "model"
)

const checksumDigits = 32

// Info is what a checkpoint records beside the state.
type Info struct {
	Step   int64
	Digest string
	RunID  string
	// Job is the sealed spec.
	Job json.RawMessage
	// Schema says how the data's rows are encoded.
	Schema json.RawMessage
	// Weights is the prefix of the tensors that make the model, such as "model." or "best.".
	Weights string
	// Aliases gives the tensor of the model that each second name stands for, as with tied weights.
	Aliases map[string]string
}

// Encode writes a checkpoint over dst, and returns it and info with Step and Digest filled in.
// Equal arguments give equal bytes.
func Encode(dst []byte, state *tensor.State, info Info) ([]byte, Info) {
	info.Step, info.Digest = state.Step, state.Digest()
	return encode(dst, kindCheckpoint, state, info.Digest, info), info
}

// Decode checks a checkpoint and returns its state, whose tensors are views into b.
func Decode(b []byte) (*tensor.State, Info, error) {
	f, err := decode(b)
	switch {
	case err != nil:
		return nil, Info{}, err
	case f.kind == kindModel:
		return nil, Info{}, errors.New("this is an exported model, not a checkpoint: use a file from the run's checkpoints folder")
	case f.kind != kindCheckpoint:
		return nil, Info{}, errors.New("this safetensors file is not a Lockstep checkpoint: use a file from the run's checkpoints folder")
	}
	return f.state, f.info, nil
}

// DecodeAs is Decode for a file that must hold the state with the given digest.
func DecodeAs(b []byte, digest string) (*tensor.State, Info, error) {
	state, info, err := Decode(b)
	if err == nil && info.Digest != digest {
		return nil, Info{}, fmt.Errorf("it holds the state %s, not %s", info.Digest, digest)
	}
	return state, info, err
}

// encode writes a file of the tensors in content, which has the given digest.
func encode(dst []byte, kind string, content *tensor.State, digest string, info Info) []byte {
	metadata := map[string]string{
		"format":    "pt", // some Python loaders refuse metadata without it
		keyVersion:  strconv.Itoa(formatVersion),
		keyKind:     kind,
		keyStep:     strconv.FormatInt(info.Step, 10),
		keyDigest:   info.Digest,
		keyRunID:    info.RunID,
		keyJob:      string(info.Job),
		keySchema:   string(info.Schema),
		keyWeights:  info.Weights,
		keyChecksum: strings.Repeat("0", checksumDigits),
	}
	if len(info.Aliases) > 0 {
		text, _ := json.Marshal(info.Aliases) // strings always encode; keys are sorted
		metadata[keyAliases] = string(text)
	}
	dst = safetensors.Append(dst[:0], content.Tensors(), metadata)
	field, sum := checksum(dst, digest)
	copy(field, sum)
	return dst
}

// checksum returns the checksum's place in the file b, if it has one, and the digits
// that belong there. They cover the rest of the header and, by their digest, the tensors.
func checksum(b []byte, digest string) (field []byte, sum string) {
	header, _ := safetensors.Header(b) // b has just been written or parsed
	before, rest, _ := bytes.Cut(header, []byte(`"`+keyChecksum+`":"`))
	if len(rest) < checksumDigits {
		return nil, "absent"
	}
	hash := xxh3.New()
	_, _ = hash.Write(before)
	_, _ = hash.Write(rest[checksumDigits:])
	_, _ = hash.WriteString(digest)
	digits := hash.Sum128().Bytes()
	return rest[:checksumDigits], hex.EncodeToString(digits[:])
}

// file is a decoded safetensors file.
type file struct {
	kind  string // empty if another program wrote it
	state *tensor.State
	info  Info
}

func decode(b []byte) (file, error) {
	tensors, metadata, err := safetensors.Parse(b)
	if err != nil {
		return file{}, err
	}
	state := new(tensor.State)
	for _, t := range tensors {
		state.Put(t)
	}
	// Two keys mark our files, so that damage to one cannot switch the check off.
	if metadata[keyVersion] == "" && metadata[keyChecksum] == "" {
		return file{state: state}, nil
	}
	if version, _ := strconv.Atoi(metadata[keyVersion]); version > formatVersion {
		return file{}, fmt.Errorf("the file has format version %d, but this Lockstep reads only up to %d: upgrade Lockstep", version, formatVersion)
	}
	state.Step, _ = strconv.ParseInt(metadata[keyStep], 10, 64) // a damaged one fails the checksum
	if field, sum := checksum(b, state.Digest()); string(field) != sum {
		return file{}, errors.New("the file is damaged or was edited: its content does not match its checksum; use another copy or an earlier checkpoint")
	}
	var aliases map[string]string
	if text := metadata[keyAliases]; text != "" {
		if err := json.Unmarshal([]byte(text), &aliases); err != nil {
			return file{}, fmt.Errorf("cannot read the file's tied names: %w", err)
		}
	}
	return file{kind: metadata[keyKind], state: state, info: Info{
		Step:    state.Step,
		Digest:  metadata[keyDigest],
		RunID:   metadata[keyRunID],
		Job:     append(json.RawMessage(nil), metadata[keyJob]...),
		Schema:  append(json.RawMessage(nil), metadata[keySchema]...),
		Weights: metadata[keyWeights],
		Aliases: aliases,
	}}, nil
}
