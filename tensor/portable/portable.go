// Package portable has the float64 functions that give the same bits on every
// processor, which their namesakes in package math do not.
//
// They use only exactly specified operations. Each product is either inside
// math.FMA or converted, so that the compiler has nothing left to fuse.
package portable

import "math"

// Each constant is split into the nearest float64 and what that leaves over.
const (
	ln2Hi = 0x1.62e42fefa39efp-1
	ln2Lo = math.Ln2 - ln2Hi

	halfPiHi  = 0x1.921fb54442d18p0
	halfPiMid = 0x1.1a62633145c07p-54
	halfPiLo  = math.Pi/2 - halfPiHi - halfPiMid
)

// Taylor coefficients, highest power first, each long enough for its reduced range.
var (
	expSeries = []float64{ // (exp(r) - 1 - r) / r²
		1. / 87178291200, 1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880,
		1. / 40320, 1. / 5040, 1. / 720, 1. / 120, 1. / 24, 1. / 6, 1. / 2,
	}
	logSeries = []float64{ // 2 (atanh(s) - s) / s³, in s²
		2. / 25, 2. / 23, 2. / 21, 2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3,
	}
	cosSeries = []float64{ // cos(r), in r²
		1. / 20922789888000, -1. / 87178291200, 1. / 479001600, -1. / 3628800, 1. / 40320, -1. / 720, 1. / 24, -1. / 2, 1,
	}
	sinSeries = []float64{ // (sin(r) - r) / r³, in r²
		1. / 355687428096000, -1. / 1307674368000, 1. / 6227020800, -1. / 39916800, 1. / 362880, -1. / 5040, 1. / 120, -1. / 6,
	}
)

// Exp returns e**x, within 1 ulp.
func Exp(x float64) float64 { return exp(x, 0) }

// Log returns the natural logarithm of x, within 1 ulp.
func Log(x float64) float64 {
	if !positiveFinite(x) {
		return math.Log(x) // NaN or an infinity
	}
	hi, _ := log(x)
	return hi
}

// Pow returns x**y, with the special cases of math.Pow. It is within 2 ulp for
// results between 1e-9 and 1e9, and loses up to 5 bits towards the ends of float64.
func Pow(x, y float64) float64 {
	size := math.Abs(x)
	switch {
	case !positiveFinite(size) || !positiveFinite(math.Abs(y)) || y == 1:
		return math.Pow(x, y) // nothing to round
	case x < 0 && y != math.Trunc(y):
		return math.NaN()
	}
	hi, lo := log(size)
	product := float64(y * hi)
	power := exp(product, math.FMA(y, lo, math.FMA(y, hi, -product)))
	if x < 0 && math.Mod(y, 2) != 0 {
		return -power
	}
	return power
}

// Cos returns the cosine of x, within 2 ulp for |x| up to 2**40.
// Beyond that it is still portable, but its phase drifts.
func Cos(x float64) float64 {
	if math.Abs(x) > 1<<40 {
		x = math.Mod(x, 2*math.Pi)
	}
	if math.IsNaN(x) {
		return x
	}
	quarters := math.RoundToEven(x * (2 / math.Pi))
	r := math.FMA(-quarters, halfPiLo, math.FMA(-quarters, halfPiMid, math.FMA(-quarters, halfPiHi, x)))
	square := r * r
	quadrant := int64(quarters) & 3
	var y float64
	if quadrant%2 == 0 {
		y = horner(square, cosSeries)
	} else {
		y = math.FMA(r*square, horner(square, sinSeries), r)
	}
	if quadrant == 1 || quadrant == 2 {
		return -y
	}
	return y
}

// exp returns e**(hi+lo), where lo is far smaller than hi.
func exp(hi, lo float64) float64 {
	switch {
	case math.IsNaN(hi):
		return hi
	case hi > 710:
		return math.Inf(1)
	case hi < -746:
		return 0
	}
	n := math.RoundToEven(hi * math.Log2E)
	r := math.FMA(-n, ln2Hi, hi) + math.FMA(-n, ln2Lo, lo)
	return math.Ldexp(1+math.FMA(r*r, horner(r, expSeries), r), int(n))
}

// log returns the logarithm of a positive, finite x as a sum, with the extra bits that Pow needs.
func log(x float64) (hi, lo float64) {
	m, exponent := math.Frexp(x)
	if m < math.Sqrt2/2 {
		m, exponent = m+m, exponent-1
	}
	// log(m) = 2 atanh(s), where s = (m-1) / (m+1).
	above := m - 1
	below, belowLo := twoSum(m, 1)
	s := above / below
	sLo := math.FMA(-s, belowLo, math.FMA(-s, below, above)) / below
	square := s * s
	rest := math.FMA(s*square, horner(square, logSeries), math.FMA(square, sLo+sLo, sLo+sLo))

	n := float64(exponent)
	whole := float64(n * ln2Hi)
	wholeLo := math.FMA(n, ln2Lo, math.FMA(n, ln2Hi, -whole))
	hi, lo = twoSum(whole, s+s)
	return twoSum(hi, lo+wholeLo+rest)
}

// twoSum returns a+b and its rounding error.
func twoSum(a, b float64) (sum, lost float64) {
	sum = a + b
	part := sum - a
	return sum, (a - (sum - part)) + (b - part)
}

func horner(x float64, coefficients []float64) float64 {
	y := coefficients[0]
	for _, c := range coefficients[1:] {
		y = math.FMA(y, x, c)
	}
	return y
}

func positiveFinite(x float64) bool { return x > 0 && x <= math.MaxFloat64 }
