package kernels

import (
	"math"

	. "github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

// A bfloat16 is the upper half of a float32.
const (
	halfBits  = 16
	lowerHalf = 1<<halfBits - 1
)

func upperHalf(bits Int) Int { return And(bits, ConstInt(^lowerHalf)) }

func init() {
	Internal("RoundBF16", "rounds x to the nearest bfloat16, and a tie to the even one. A NaN stays a NaN.", func(k *Kernel) {
		x := k.Slice("x")
		odd := And(ShiftRight(Bits(x), halfBits), ConstInt(1))
		rounded := upperHalf(AddInt(AddInt(Bits(x), ConstInt(lowerHalf/2)), odd))
		// A NaN's payload could carry into its sign, or be cut off and leave an infinity.
		k.Store(x, Select(Equal(x, x), FromBits(rounded), Const(float32(math.NaN()))))
	})
	Internal("PackBF16", "puts two bfloat16 in each element of pairs, which is then only a pattern of bits.", func(k *Kernel) {
		pairs, upper, lower := k.Slice("pairs"), k.Slice("upper"), k.Slice("lower")
		k.Store(pairs, FromBits(Xor(upperHalf(Bits(upper)), And(ShiftRight(Bits(lower), halfBits), ConstInt(lowerHalf)))))
	})
	Internal("UnpackBF16", "is the inverse of PackBF16.", func(k *Kernel) {
		upper, lower, pairs := k.Slice("upper"), k.Slice("lower"), k.Slice("pairs")
		k.Store(upper, FromBits(upperHalf(Bits(pairs))))
		k.Store(lower, FromBits(ShiftLeft(Bits(pairs), halfBits)))
	})
}
