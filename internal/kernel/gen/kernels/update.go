package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

// The pieces of optimizers' update rules. Whatever decays is flushed, as denormals slow some processors.
func init() {
	Public("Blend", "sets dst = a*dst + b*x, and denormal results to 0: one step of a moving average.", func(k *Kernel) {
		dst, a, b, x := k.Slice("dst"), k.Scalar("a"), k.Scalar("b"), k.Slice("x")
		k.Store(dst, blend(dst, a, b, x))
	})
	Public("BlendSquare", "sets dst = a*dst + b*x*x, and denormal results to 0.", func(k *Kernel) {
		dst, a, b, x := k.Slice("dst"), k.Scalar("a"), k.Scalar("b"), k.Slice("x")
		k.Store(dst, blendSquare(dst, a, b, x))
	})
	Public("AddScaledSign", "adds a to dst where x > 0, and subtracts it where x < 0.", func(k *Kernel) {
		dst, a, x := k.Slice("dst"), k.Scalar("a"), k.Slice("x")
		k.Store(dst, FMA(a, Sign(x), dst))
	})
	Public("AddOverRoot", "sets dst += a * x / (sqrt(square) + eps).", func(k *Kernel) {
		dst, a, x, square, eps := k.Slice("dst"), k.Scalar("a"), k.Slice("x"), k.Slice("square"), k.Scalar("eps")
		k.Store(dst, FMA(a, overRoot(x, square, eps), dst))
	})
	Public("OverDeviation", "sets dst /= sqrt(square - mean*mean) + eps, taking a negative difference as 0.", func(k *Kernel) {
		dst, square, mean, eps := k.Slice("dst"), k.Slice("square"), k.Slice("mean"), k.Scalar("eps")
		k.Store(dst, overRoot(dst, Max(Const(0), FMA(Neg(mean), mean, square)), eps))
	})
	Public("TimesRootRatio", "sets dst *= sqrt((x + eps) / (y + eps)).", func(k *Kernel) {
		dst, x, y, eps := k.Slice("dst"), k.Slice("x"), k.Slice("y"), k.Scalar("eps")
		k.Store(dst, Mul(dst, Sqrt(Div(Add(x, eps), Add(y, eps)))))
	})
	Public("AdamaxStep", "sets peak = max(beta*peak, |grad| + eps), and then w += a * mean / peak.", func(k *Kernel) {
		w, peak, mean, grad := k.Slice("w"), k.Slice("peak"), k.Slice("mean"), k.Slice("grad")
		beta, eps, a := k.Scalar("beta"), k.Scalar("eps"), k.Scalar("a")
		next := Max(Mul(beta, peak), Add(Abs(grad), eps))
		k.Store(peak, next)
		k.Store(w, FMA(a, Div(mean, next), w))
	})
}

func blend(old, a, b, x Value) Value       { return Flush(FMA(b, x, Mul(a, old))) }
func blendSquare(old, a, b, x Value) Value { return Flush(FMA(Mul(b, x), x, Mul(a, old))) }
func overRoot(x, square, eps Value) Value  { return Div(x, Add(Sqrt(square), eps)) }
