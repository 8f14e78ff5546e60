// Package vec has element-wise float32 operations in SIMD. Each gives the same
// bits on every processor, so an optimizer or a model written with them keeps
// Lockstep's promise. The one exception is a NaN's sign and payload.
//
// The slices of a call must have the same length, or it panics. Any two may be
// the very same slice, but must not overlap otherwise. Nothing allocates.
package vec

import (
	"math"

	"github.com/lockstep/lockstep/internal/kernel"
)

// AllFinite reports whether x has no NaN and no infinity.
func AllFinite(x []float32) bool { return kernel.LargestSize(x) <= math.MaxFloat32 }
