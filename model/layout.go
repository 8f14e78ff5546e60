package model

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/lockstep/lockstep/tensor"
	"github.com/lockstep/lockstep/tensor/random"
	"github.com/lockstep/lockstep/tensor/vec"
)

// maxElements keeps every count of bytes within an int64. A job's own limit is lower.
const maxElements = 1 << 40

// Parameter declares a float32 tensor that the optimizer updates.
type Parameter struct {
	// Name is the tensor's in the exported model.
	Name  string
	Shape []int
	// Init gives its first values. Nil leaves them 0.
	Init Init
}

// Init fills a tensor. The stream depends on the job's seed and the tensor's name.
type Init func(values []float32, stream random.Stream)

// Normal draws values with mean 0 and the given standard deviation.
func Normal(deviation float32) Init {
	return func(values []float32, stream random.Stream) { stream.Normal(values, 0, deviation) }
}

// Uniform draws values between lo and hi.
func Uniform(lo, hi float32) Init {
	return func(values []float32, stream random.Stream) { stream.Uniform(values, lo, hi) }
}

// Constant gives every element the same value.
func Constant(value float32) Init {
	return func(values []float32, _ random.Stream) { vec.Fill(values, value) }
}

// Layout places declared parameters end to end in a flat vector, as a Model takes them.
type Layout struct {
	declared []Parameter
	infos    []tensor.Info
	spans    map[string][2]int
}

// NewLayout checks the declarations. The prefix begins each tensor's name in the state, but not in Of.
func NewLayout(prefix string, declared []Parameter) (*Layout, error) {
	l, offset := &Layout{declared: declared, spans: map[string][2]int{}}, 0
	for _, p := range declared {
		if _, taken := l.spans[p.Name]; taken {
			return nil, fmt.Errorf("declares the parameter %q twice: give each its own name", p.Name)
		}
		if p.Name == "" {
			return nil, errors.New("declares a parameter with no name: give it one")
		}
		if prefix+p.Name == "__metadata__" || !utf8.ValidString(p.Name) {
			return nil, fmt.Errorf("declares the parameter %q, a name that a safetensors file cannot hold: give it another", p.Name)
		}
		length := 1
		for _, d := range p.Shape {
			if d < 1 || d > (maxElements-offset)/length {
				return nil, fmt.Errorf("declares the parameter %q with the shape %v: make each dimension 1 or more, and the model smaller than %d numbers", p.Name, p.Shape, maxElements)
			}
			length *= d
		}
		l.infos = append(l.infos, tensor.Info{Name: prefix + p.Name, Type: tensor.Float32, Shape: slices.Clone(p.Shape)})
		l.spans[p.Name], offset = [2]int{offset, offset + length}, offset+length
	}
	return l, nil
}

// Parameters is that of Model.
func (l *Layout) Parameters() []tensor.Info { return l.infos }

// Fill gives weights their first values.
func (l *Layout) Fill(weights []float32, seed uint64) {
	clear(weights)
	for i, p := range l.declared {
		if p.Init != nil {
			p.Init(l.Of(weights, p.Name), random.New(seed, l.infos[i].Name))
		}
	}
}

// Of returns the named parameter's part of a flat vector. It panics if there is no such parameter.
func (l *Layout) Of(flat []float32, name string) []float32 {
	span, ok := l.spans[name]
	if !ok {
		panic(fmt.Sprintf("no parameter %q was declared", name))
	}
	return flat[span[0]:span[1]:span[1]]
}
