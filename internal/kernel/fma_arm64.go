package kernel

// FMA32 returns a*b + c, rounded once. Neither a nor b may be a constant:
// on arm64 the compiler might simplify the product, and so round it.
func FMA32(a, b, c float32) float32 {
	// The compiler emits FMADDS. The conversions keep it from fusing a caller's product instead.
	return float32(a*b + float32(c))
}
