package vector

import "math"

// What follows is built from the operations in ops.go, so no back end knows of it.

const (
	signBit        = math.MinInt32
	smallestNormal = 0x1p-126
)

// Inf is positive infinity.
func Inf() Value { return Const(float32(math.Inf(1))) }

// Neg is -a.
func Neg(a Value) Value { return FromBits(Xor(Bits(a), ConstInt(signBit))) }

// Abs is |a|.
func Abs(a Value) Value { return FromBits(And(Bits(a), ConstInt(^signBit))) }

// MulSign is a, negated if b has its sign bit set. Where b is NaN, a must be too.
func MulSign(a, b Value) Value { return FromBits(Xor(Bits(a), And(Bits(b), ConstInt(signBit)))) }

// Sign is 1 above zero and -1 below it. A zero or a NaN stays.
func Sign(a Value) Value { return Select(Less(Const(0), Abs(a)), MulSign(Const(1), a), a) }

// Clamp is a, brought within [lo, hi]. A NaN stays.
func Clamp(a, lo, hi Value) Value { return Min(hi, Max(lo, a)) }

// Flush is 0 where a is denormal or zero, and a elsewhere.
func Flush(a Value) Value { return Select(Less(Abs(a), Const(smallestNormal)), Const(0), a) }

// Polynomial evaluates the coefficients, highest power first, at x.
func Polynomial(x Value, coefficients ...float32) Value {
	y := Const(coefficients[0])
	for _, c := range coefficients[1:] {
		y = FMA(y, x, Const(c))
	}
	return y
}
