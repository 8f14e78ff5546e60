// Package random draws counter-based random numbers. A number depends only on
// its stream and its index, so any worker can draw any of them, in any order,
// with no generator state to save. They are not fit for secrets.
package random

import (
	"math"

	"github.com/zeebo/xxh3"

	"github.com/lockstep/lockstep/tensor/portable"
)

// Stream is an endless, fixed sequence of random numbers: Steele, Lea and
// Flood's SplitMix64, read by index. Its methods are views of the same numbers,
// so each use needs a stream of its own.
type Stream struct{ key uint64 }

// New returns the stream for a job's seed, the site that draws from it (such as
// "shuffle", or a parameter's name) and counters such as the step and the sample.
func New(seed uint64, site string, counters ...uint64) Stream {
	s := Stream{mix(seed) ^ xxh3.HashString(site)}
	for _, counter := range counters {
		s.key = mix(s.Uint64(counter)) // mixed again, so that a key is not a number of the shorter stream
	}
	return s
}

// Uint64 returns number i of the stream.
func (s Stream) Uint64(i uint64) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return mix(s.key + (i+1)*goldenRatio)
}

// Float32 returns number i of the stream, uniform in [0, 1).
func (s Stream) Float32(i uint64) float32 {
	return float32(float32(int32(s.Uint64(i)>>40)) * 0x1p-24)
}

// Uniform fills dst with the stream's first numbers, uniform between lo and hi.
// Rounding can yield hi itself.
func (s Stream) Uniform(dst []float32, lo, hi float32) {
	span := float32(hi) - float32(lo) // converted, or a caller's product could be fused in
	for i := range dst {
		dst[i] = float32(s.Float32(uint64(i))*span) + float32(lo)
	}
}

// Normal fills dst with the stream's first numbers, normally distributed.
func (s Stream) Normal(dst []float32, mean, std float32) {
	for i := range dst {
		// Box and Muller's transform, of the two halves of one number.
		bits := s.Uint64(uint64(i))
		radius := math.Sqrt(-2 * portable.Log(float64((float64(bits>>32)+0.5)*0x1p-32)))
		angle := float64(float64(uint32(bits)) * (2 * math.Pi * 0x1p-32))
		dst[i] = float32(float32(radius*portable.Cos(angle))*std) + float32(mean)
	}
}

// mix is a bijection in which every bit of x reaches every bit of the result.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
