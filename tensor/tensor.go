// Package tensor holds what every other package shares: typed, named tensors,
// the state of a job and its digest, and the interface of the ordered shard sum.
package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/raw"
)

// Numerics is the version of the arithmetic. It rises whenever a change gives
// an existing job other bits, and is part of every run id.
const Numerics = 1

// Type is the type of a tensor's elements, spelled as safetensors spells it.
type Type string

// The element types.
const (
	Float32 Type = "F32"
	Float64 Type = "F64"
	Int32   Type = "I32"
	Int64   Type = "I64"
	Uint8   Type = "U8"
)

// Size returns the bytes in one element, or 0 for an unknown type.
func (t Type) Size() int {
	switch t {
	case Uint8:
		return 1
	case Float32, Int32:
		return 4
	case Float64, Int64:
		return 8
	}
	return 0
}

// Element is the set of Go types that a tensor can hold.
type Element interface {
	float32 | float64 | int32 | int64 | uint8
}

func typeOf[E Element]() Type {
	switch any(E(0)).(type) {
	case float32:
		return Float32
	case float64:
		return Float64
	case int32:
		return Int32
	case int64:
		return Int64
	}
	return Uint8
}

// Info declares a tensor without holding its elements.
type Info struct {
	Name  string
	Type  Type
	Shape []int
}

// Len returns the number of elements.
func (i Info) Len() int {
	n := 1
	for _, d := range i.Shape {
		n *= d
	}
	return n
}

// TotalLen returns the number of elements in all the tensors together.
func TotalLen(infos []Info) int {
	n := 0
	for _, info := range infos {
		n += info.Len()
	}
	return n
}

// Tensor is a named array in row-major order. Copies of a Tensor share its elements.
type Tensor struct {
	Info
	// Bytes holds the elements, little-endian and aligned for their type.
	Bytes []byte
}

// New returns a tensor of zeros.
func New(info Info) Tensor {
	return Tensor{Info: info, Bytes: raw.Make[byte](info.Len() * info.Type.Size())}
}

// Of returns a tensor that shares its elements with values.
// With no shape, it has one dimension.
func Of[E Element](name string, values []E, shape ...int) Tensor {
	if shape == nil {
		shape = []int{len(values)}
	}
	return Tensor{Name: name, Type: typeOf[E](), Shape: shape, Bytes: raw.Bytes(values)}
}

// Values returns the elements of t, not a copy. It panics if they are not of type E.
func Values[E Element](t Tensor) []E {
	if want := typeOf[E](); t.Type != want {
		panic(fmt.Sprintf("tensor %q holds %s, not %s", t.Name, t.Type, want))
	}
	return raw.As[E](t.Bytes)
}

// Split cuts a flat vector into the declared tensors, which share its elements.
func Split(flat []float32, infos []Info) []Tensor {
	tensors := make([]Tensor, len(infos))
	for i, info := range infos {
		n := info.Len()
		tensors[i] = Tensor{Info: info, Bytes: raw.Bytes(flat[:n:n])}
		flat = flat[n:]
	}
	return tensors
}

// HasNaN reports whether an element is not a number. A NaN's bits differ between processors, so no state may hold one.
func (t Tensor) HasNaN() bool {
	if t.Type == Float64 {
		return slices.ContainsFunc(Values[float64](t), math.IsNaN)
	}
	return t.Type == Float32 && slices.ContainsFunc(Values[float32](t), func(x float32) bool { return x != x })
}

// Clone returns a tensor with its own copy of the elements.
func (t Tensor) Clone() Tensor {
	clone := New(Info{Name: t.Name, Type: t.Type, Shape: slices.Clone(t.Shape)})
	copy(clone.Bytes, t.Bytes)
	return clone
}
