package kernel

// FMA32 returns a*b + c, rounded once. At most one of a and b may be a
// constant, or the compiler would round their product.
func FMA32(a, b, c float32) float32 {
	// The compiler emits FMADDS. The conversions keep it from fusing a caller's product instead.
	return float32(a*b + float32(c))
}
