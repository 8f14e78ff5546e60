package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Public("Sum", "returns the sum of x, added in float64 in a fixed order.", func(k *Kernel) {
		k.Return(Sum(k.Slice("x")))
	})
	Public("Dot", "returns the sum of x*y, multiplied and added in float64 in a fixed order.", func(k *Kernel) {
		k.Return(SumProducts(k.Slice("x"), k.Slice("y")))
	})
	Public("SumSquares", "returns Dot(x, x).", func(k *Kernel) {
		x := k.Slice("x")
		k.Return(SumProducts(x, x))
	})
	Internal("LargestSize", "returns the largest |x|, counting NaN as +Inf, or -Inf if x is empty.", func(k *Kernel) {
		k.Return(Largest(Min(Abs(k.Slice("x")), Inf())))
	})
}
