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
}

// Whole updates, each in one loop. vec.Update wraps them and gives the formulas.
func init() {
	Internal("UpdatePlain", "is vec.Update.Plain.", func(k *Kernel) {
		u := newUpdate(k)
		u.finish(Mul(k.Scalar("onGrad"), u.grad))
	})
	Internal("UpdateMomentum", "is vec.Update.Momentum.", func(k *Kernel) {
		u := newUpdate(k)
		u.finish(u.numerator())
	})
	Internal("UpdateAdaptive", "is vec.Update.Adaptive.", func(k *Kernel) {
		u := newUpdate(k)
		numerator, square := Mul(k.Scalar("onGrad"), u.grad), u.square()
		u.finish(u.divide(numerator, square), square)
	})
	Internal("UpdateAdam", "is vec.Update.Adam.", func(k *Kernel) {
		u := newUpdate(k)
		numerator, square := u.numerator(), u.square()
		u.finish(u.divide(numerator, square), square)
	})
	Internal("UpdateAMSGrad", "is vec.Update.AMSGrad.", func(k *Kernel) {
		u := newUpdate(k)
		numerator, square, old := u.numerator(), u.square(), k.Slice("peak")
		peak := Max(old, square)
		k.Store(old, peak)
		u.finish(u.divide(numerator, peak), peak)
	})
	Internal("UpdateAdamax", "is vec.Update.Adamax.", func(k *Kernel) {
		u := newUpdate(k)
		numerator, old := u.numerator(), k.Slice("peak")
		peak := Max(Mul(k.Scalar("beta"), old), Add(Abs(u.grad), k.Scalar("eps")))
		k.Store(old, peak)
		u.finish(Div(numerator, peak), peak)
	})
}

// update builds a whole update. Each method declares the parameters that it uses.
type update struct {
	*Kernel
	w, grad, keep Value
}

func newUpdate(k *Kernel) update {
	w, grad, scale, decay := k.Slice("w"), k.Slice("grad"), k.Scalar("scale"), k.Scalar("decay")
	return update{k, w, FMA(decay, w, Mul(scale, grad)), k.Scalar("keep")}
}

func (u update) numerator() Value {
	old := u.Slice("mean")
	mean := blend(old, u.Scalar("meanOld"), u.Scalar("meanNew"), u.grad)
	u.Store(old, mean)
	return FMA(u.Scalar("onGrad"), u.grad, Mul(u.Scalar("onMean"), mean))
}

func (u update) square() Value {
	old := u.Slice("square")
	square := blendSquare(old, u.Scalar("squareOld"), u.Scalar("squareNew"), u.grad)
	u.Store(old, square)
	return square
}

func (u update) divide(numerator, square Value) Value {
	return Div(numerator, FMA(u.Scalar("root"), Sqrt(square), u.Scalar("eps")))
}

// finish moves the weight. The kernel returns +Inf if that or a divisor is not finite.
func (u update) finish(move Value, divisors ...Value) {
	w := Flush(FMA(u.keep, u.w, move))
	u.Store(u.w, w)
	for _, divisor := range divisors {
		w = FMA(Const(0), divisor, w)
	}
	u.Return(Largest(Min(Abs(w), Inf())))
}

func blend(old, a, b, x Value) Value       { return Flush(FMA(b, x, Mul(a, old))) }
func blendSquare(old, a, b, x Value) Value { return Flush(FMA(Mul(b, x), x, Mul(a, old))) }
func overRoot(x, square, eps Value) Value  { return Div(x, Add(Sqrt(square), eps)) }
