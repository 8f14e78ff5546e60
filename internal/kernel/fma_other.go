//go:build !arm64

package kernel

import "math"

// FMA32 returns a*b + c, rounded once. Neither a nor b may be a constant:
// on arm64 the compiler might simplify the product, and so round it.
func FMA32(a, b, c float32) float32 {
	product, addend := float64(a)*float64(b), float64(c) // exact, so fusing it changes nothing
	sum := product + addend
	bits := math.Float64bits(sum)
	// Narrowing rounds a second time. That goes wrong only if the first rounding
	// landed halfway between two float32s, and such a sum ends in 28 zero bits.
	if bits&(1<<28-1) != 0 {
		return float32(sum)
	}
	part := sum - product
	lost := (product - (sum - part)) + (addend - part) // Knuth's two-sum; NaN if sum is not finite
	switch side := lost * sum; {
	case side > 0:
		bits++
	case side < 0:
		bits--
	}
	return float32(math.Float64frombits(bits))
}
