package tensor

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// State is all that a job's next step depends on: parameters, buffers,
// optimizer slots and early-stop memory, as plain named data.
type State struct {
	// Step is the number of steps done.
	Step int64

	tensors []Tensor // sorted by name
}

// Tensors returns the tensors in order of name. The caller must not change the list.
func (s *State) Tensors() []Tensor { return s.tensors }

func (s *State) find(name string) (int, bool) {
	return slices.BinarySearchFunc(s.tensors, name, func(t Tensor, name string) int {
		return strings.Compare(t.Name, name)
	})
}

// Get returns the named tensor.
func (s *State) Get(name string) (Tensor, bool) {
	i, ok := s.find(name)
	if !ok {
		return Tensor{}, false
	}
	return s.tensors[i], true
}

// Put adds t, or replaces the tensor of the same name, which is how a tensor grows.
func (s *State) Put(t Tensor) {
	if i, ok := s.find(t.Name); ok {
		s.tensors[i] = t
	} else {
		s.tensors = slices.Insert(s.tensors, i, t)
	}
}

// CopyFrom makes s equal to other. A tensor whose type and shape are unchanged
// is overwritten in place, so views of it stay valid.
func (s *State) CopyFrom(other *State) {
	tensors := make([]Tensor, len(other.tensors))
	for i, from := range other.tensors {
		if own, ok := s.Get(from.Name); ok && own.Type == from.Type && slices.Equal(own.Shape, from.Shape) {
			copy(own.Bytes, from.Bytes)
			tensors[i] = own
		} else {
			tensors[i] = from.Clone()
		}
	}
	s.Step, s.tensors = other.Step, tensors
}

// Digest returns a hash of the state and of nothing else, as 32 hex digits.
// It detects accidents, not forgery: everyone who holds the token is trusted.
func (s *State) Digest() string {
	hash := xxh3.New()
	_, _ = fmt.Fprintf(hash, "step %d\n", s.Step)
	for _, t := range s.tensors {
		_, _ = fmt.Fprintf(hash, "%q %s %v %x\n", t.Name, t.Type, t.Shape, xxh3.Hash128(t.Bytes).Bytes())
	}
	sum := hash.Sum128().Bytes()
	return hex.EncodeToString(sum[:])
}
