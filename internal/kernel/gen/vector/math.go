package vector

import "math"

const (
	mantissaBits = 23
	exponentBias = 127

	// n*ln2Hi is exact for every exponent n.
	ln2Hi = 0x1.62e4p-1
	ln2Lo = math.Ln2 - ln2Hi
)

// Exp is e**x, with denormal results.
func Exp(x Value) Value {
	n, rest := splitExp(Clamp(x, Const(-104), Const(89)))
	// 2**n may lie outside float32 though the result does not, so it comes in two halves.
	half := ShiftRight(n, 1)
	first := powerOfTwo(half)
	return Mul(Mul(Add(rest, Const(1)), first), powerOfTwo(SubInt(n, half)))
}

// ExpOfNegative is a quicker e**x for x <= 0. It is 0 below -87, just before
// results turn denormal and slow down all that they touch.
func ExpOfNegative(x Value) Value {
	cutoff := Const(-87)
	n, rest := splitExp(Max(cutoff, x))
	return Select(Less(x, cutoff), Const(0), Mul(Add(rest, Const(1)), powerOfTwo(n)))
}

// ExpMinusOne is e**x - 1 for x <= 0, found without cancellation.
func ExpMinusOne(x Value) Value {
	n, rest := splitExp(Max(Const(-20), x)) // by there it has rounded to -1
	scale := powerOfTwo(n)
	return FMA(scale, rest, Sub(scale, Const(1)))
}

// Sigmoid is 1 / (1 + e**-x). It is 0 below -87.
func Sigmoid(x Value) Value {
	e := ExpOfNegative(Neg(Abs(x)))
	return Div(Select(Less(x, Const(0)), e, Const(1)), Add(e, Const(1)))
}

// Normal returns the standard normal distribution's function and density at x.
// Beyond 8 deviations the tail and the density are 0, so that no product of them turns denormal.
func Normal(x Value) (cumulative, density Value) {
	limit := Const(8)
	a := Min(Abs(x), limit)

	// The density is 2**(whole+f) / √(2π), with |f| <= ½. Both polynomials are minimax fits, within 8e-8 of their size.
	square, rate, rounder := Mul(a, a), Const(-math.Log2E/2), Const(3<<(mantissaBits-1))
	shifted := FMA(square, rate, rounder)
	f := FMA(square, rate, Sub(rounder, shifted))
	power := Polynomial(f, 0.000529655488, 0.00385998562, 0.0221441425, 0.0958343893, 0.276525646, 0.398942322)
	density = Select(Less(a, limit), FromBits(AddInt(Bits(power), ShiftLeft(Bits(shifted), mantissaBits))), Const(0))

	// The tail is the density times Mills's ratio.
	t := Div(Const(2.5), Add(a, Const(2.5)))
	ratio := Polynomial(t, -0.0963173807, 0.487864047, -0.904392838, 0.590533435, -0.00322944834, 0.384709239, 0.393813729, 0.400333285)
	tail := Mul(Mul(t, density), ratio)
	return Select(Less(x, Const(0)), tail, Sub(Const(1), tail)), density
}

// Tanh is the hyperbolic tangent of x.
func Tanh(x Value) Value {
	// tanh(a) = m / (m+2) where m = e**2a - 1, found without cancellation. It rounds to 1 before a = 10.
	a := Min(Const(10), Abs(x))
	n, rest := splitExp(Add(a, a))
	scale := powerOfTwo(n)
	m := FMA(scale, rest, Sub(scale, Const(1)))
	return MulSign(Div(m, Add(m, Const(2))), x)
}

// Log is the natural logarithm of x.
func Log(x Value) Value {
	denormal := Less(x, Const(smallestNormal))
	bits := Bits(Select(denormal, Mul(x, Const(1<<mantissaBits)), x))

	// x = 2**n * (1+f), with 1+f between √½ and √2.
	exponent := ShiftRight(SubInt(bits, Bits(Const(math.Sqrt2/2))), mantissaBits)
	n := Sub(Float(exponent), Select(denormal, Const(mantissaBits), Const(0)))
	f := Sub(FromBits(SubInt(bits, ShiftLeft(exponent, mantissaBits))), Const(1))

	// log(1+f) = 2 atanh(s) = f + s*(series - f), where s = f / (2+f).
	s := Div(f, Add(f, Const(2)))
	square := Mul(s, s)
	series := Mul(square, Polynomial(square, 2./9, 2./7, 2./5, 2./3))
	y := FMA(n, Const(ln2Hi), FMA(n, Const(ln2Lo), FMA(s, Sub(series, f), f)))

	y = Select(Less(x, Inf()), y, x)
	y = Select(Less(x, Const(0)), Const(float32(math.NaN())), y)
	return Select(Equal(x, Const(0)), Const(float32(math.Inf(-1))), y)
}

// splitExp returns n and rest such that e**x = 2**n * (1+rest), for |x| up to 104.
// If x is NaN then so is rest, and n means nothing.
func splitExp(x Value) (n Int, rest Value) {
	// Adding this leaves no room for a fraction: the low bits are the nearest whole number.
	rounder := Const(3 << (mantissaBits - 1))
	shifted := FMA(x, Const(math.Log2E), rounder)
	whole := Sub(shifted, rounder)
	r := FMA(whole, Const(-ln2Lo), FMA(whole, Const(-ln2Hi), x))
	taylor := Polynomial(r, 1./5040, 1./720, 1./120, 1./24, 1./6, 1./2)
	return SubInt(Bits(shifted), Bits(rounder)), FMA(Mul(r, r), taylor, r)
}

func powerOfTwo(n Int) Value {
	return FromBits(ShiftLeft(AddInt(n, ConstInt(exponentBias)), mantissaBits))
}
