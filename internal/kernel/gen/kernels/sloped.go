package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

// These activations yield their slope beside their value, since the two share most of their work.
func init() {
	Internal("GELU", "sets y = x * Φ(x), and slope to its derivative.", func(k *Kernel) {
		y, slope, x := k.Slice("y"), k.Slice("slope"), k.Slice("x")
		cumulative, density := Normal(x)
		k.Store(y, Mul(x, cumulative))
		k.Store(slope, FMA(x, density, cumulative))
	})
	Internal("GELUBend", "sets dst to GELU's second derivative at x.", unary(func(x Value) Value {
		_, density := Normal(x)
		return Sub(Add(density, density), Mul(Mul(density, x), x))
	}))

	Internal("SiLU", "sets y = x * sigmoid(x), and slope to its derivative.", func(k *Kernel) {
		y, slope, x := k.Slice("y"), k.Slice("slope"), k.Slice("x")
		s := Sigmoid(x)
		value := Mul(x, s)
		k.Store(y, value)
		k.Store(slope, FMA(value, Sub(Const(1), s), s))
	})
	Internal("SiLUBend", "sets dst to SiLU's second derivative at x.", unary(func(x Value) Value {
		s := Sigmoid(x)
		rest := Sub(Const(1), s)
		return Mul(Mul(s, rest), FMA(x, Sub(rest, s), Const(2)))
	}))

	Internal("ELU", "sets y = above*x where x > 0 and below*(e**x - 1) elsewhere, and slope to its derivative.", func(k *Kernel) {
		y, slope, x, above, below := k.Slice("y"), k.Slice("slope"), k.Slice("x"), k.Scalar("above"), k.Scalar("below")
		negative := Mul(below, ExpMinusOne(Min(Const(0), x)))
		k.Store(y, Select(isPositive(x), Mul(above, x), negative))
		k.Store(slope, Select(isPositive(x), above, Add(negative, below)))
	})
	Internal("ELUBend", "sets dst to ELU's second derivative at x.", func(k *Kernel) {
		dst, x, below := k.Slice("dst"), k.Slice("x"), k.Scalar("below")
		k.Store(dst, Select(isPositive(x), Const(0), Mul(below, ExpOfNegative(Min(Const(0), x)))))
	})

	Internal("LeakyReLU", "sets slope to 1 where x > 0 and to below elsewhere, and y = slope*x.", func(k *Kernel) {
		y, slope, x, below := k.Slice("y"), k.Slice("slope"), k.Slice("x"), k.Scalar("below")
		factor := Select(isPositive(x), Const(1), below)
		k.Store(y, Mul(factor, x))
		k.Store(slope, factor)
	})

	Internal("Leak", "sets dst = above*values where x > 0, and to values times its column's below elsewhere.", func(k *Kernel) {
		dst, values, x, below, above := k.Slice("dst"), k.Slice("values"), k.Slice("x"), k.PerColumn("below"), k.Scalar("above")
		k.Rows("width")
		k.Store(dst, Mul(values, Select(isPositive(x), above, below)))
	})
	Internal("LeakTerms", "sets dst to 0 where x > 0, and to grad*values elsewhere.", func(k *Kernel) {
		dst, grad, values, x := k.Slice("dst"), k.Slice("grad"), k.Slice("values"), k.Slice("x")
		k.Store(dst, Select(isPositive(x), Const(0), Mul(grad, values)))
	})
}

func isPositive(x Value) Mask { return Less(Const(0), x) }
