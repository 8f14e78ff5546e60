package model

import (
	"slices"

	"github.com/lockstep/lockstep/tensor"
)

// Buffer declares a tensor of the state that no optimizer updates. It may have any
// type, and an empty Shape for a single value. It must never hold a NaN, whose bits
// differ between processors.
type Buffer struct {
	// Name is PyTorch's, where it has one, such as 1.running_mean.
	tensor.Info
	// Private keeps the buffer out of the exported model, model.init, --from and early
	// stopping's best weights, as befits persistent chains. Evaluate must not need it.
	Private bool
	// Grows lets a Stepper change the first dimension, which Shape gives for step 0 and may be 0.
	Grows bool
}

// Fits reports whether a tensor of this type and shape can be the buffer.
func (b Buffer) Fits(t tensor.Info) bool {
	if b.Grows && len(t.Shape) > 0 {
		return t.Type == b.Type && slices.Equal(t.Shape[1:], b.Shape[1:])
	}
	return t.Type == b.Type && slices.Equal(t.Shape, b.Shape)
}

// Buffers returns those of m, if it is Buffered.
func Buffers(m Model) []Buffer {
	if buffered, ok := m.(Buffered); ok {
		return buffered.Buffers()
	}
	return nil
}

// Buffered is a Model with buffers. A Tracker or a Stepper says how they change.
// Lists of buffers are always whole, and in the order of Buffers.
type Buffered interface {
	Model

	// Buffers declares them. There may be none.
	Buffers() []Buffer

	// InitBuffers turns tensors of zeros into the buffers of step 0, which depend on the seed alone.
	// A job with model.init or --from then replaces all that are not Private.
	InitBuffers(buffers []tensor.Tensor)

	// UseBuffers gives the model the buffers to read, never to write, until the next call. It
	// comes before any other use, and again whenever the state may have been replaced or a step
	// aborted, so it must drop all that was derived from earlier buffers. They have the declared
	// types and shapes but may come from a file: refuse values that would cause a panic or a hang.
	UseBuffers(buffers []tensor.Tensor) error
}

// Tracker is a Buffered model whose buffers follow statistics of the batch, such as batch
// norm's means. The statistics ride in the same sum as the step's first gradient.
// Buffers change in place, between steps, with no call of UseBuffers.
type Tracker interface {
	Buffered

	// StatisticsLen returns how many values the statistics have. It never changes.
	StatisticsLen() int

	// Statistics returns each held shard's term, from the last call of Gradient, whose Folder
	// must stay valid. Use a vec.Stored for values to be added, or a Gathered for values to be collected.
	Statistics() tensor.Folder

	// Track updates next, a copy of the buffers, from the sum of all shards' statistics.
	// The copy enters the state only if the step succeeds and is not skipped.
	// If it is not finite, the step counts as one with a non-finite gradient.
	Track(next []tensor.Tensor, sum []float32)
}

// Gathered is a Folder for a vector of which each shard supplies a part of its own.
// A shard's term is that part among zeros, so the sum collects all the parts.
type Gathered struct {
	// Values is as long as the whole vector. Only the held shards' parts are read.
	Values []float32
	// Bounds says that held shard i supplies Values[Bounds[i]:Bounds[i+1]].
	Bounds []int
}

// Fold implements tensor.Folder.
func (g *Gathered) Fold(sum []float32, offset int, shards tensor.Run, first bool) {
	if first {
		clear(sum)
	}
	if from, to := max(g.Bounds[shards.From], offset), min(g.Bounds[shards.To], offset+len(sum)); from < to {
		copy(sum[from-offset:], g.Values[from:to])
	}
}
