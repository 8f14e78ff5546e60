// Package kernels describes the element-wise kernels, one family to a file.
//
// To add one, call Public or Internal from an init function, in the vocabulary
// of package vector, and run `go generate ./internal/kernel/...`. That writes
// its assembly, its portable twin, its length checks, its entry in the shared
// tests and benchmarks and, for Public, its function in tensor/vec.
package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Public("Fill", "sets dst = a.", func(k *Kernel) {
		k.Store(k.Slice("dst"), k.Scalar("a"))
	})

	Public("Add", "sets dst += x.", inPlace(Add))
	Public("Sub", "sets dst -= x.", inPlace(Sub))
	Public("Mul", "sets dst *= x.", inPlace(Mul))
	Public("Div", "sets dst /= x.", inPlace(Div))
	Public("Max", "keeps dst where dst > x, and sets dst = x elsewhere, so also if either is NaN.", inPlace(Max))

	Public("SubTo", "sets dst = x - y.", binary(Sub))
	Public("MulTo", "sets dst = x * y.", binary(Mul))

	Public("Abs", "sets dst = |x|.", unary(Abs))
	Public("Sign", "sets dst to 1 where x > 0, to -1 where x < 0, and to x elsewhere.", unary(Sign))
	Public("Sqrt", "sets dst to the square root of x.", unary(Sqrt))

	Public("AddScalar", "sets dst += a.", func(k *Kernel) {
		dst, a := k.Slice("dst"), k.Scalar("a")
		k.Store(dst, Add(dst, a))
	})
	Public("Scale", "sets dst *= a.", func(k *Kernel) {
		dst, a := k.Slice("dst"), k.Scalar("a")
		k.Store(dst, Mul(dst, a))
	})
	Public("ScaleTo", "sets dst = x * a.", func(k *Kernel) {
		dst, x, a := k.Slice("dst"), k.Slice("x"), k.Scalar("a")
		k.Store(dst, Mul(x, a))
	})
	Public("AddScaled", "sets dst += a*x, rounding once.", func(k *Kernel) {
		dst, a, x := k.Slice("dst"), k.Scalar("a"), k.Slice("x")
		k.Store(dst, FMA(a, x, dst))
	})
	Public("ScaleAdd", "sets dst = a*dst + x, rounding once.", func(k *Kernel) {
		dst, a, x := k.Slice("dst"), k.Scalar("a"), k.Slice("x")
		k.Store(dst, FMA(a, dst, x))
	})
	Public("Lerp", "sets dst += t*(x - dst): one step of a moving average with decay 1-t.", func(k *Kernel) {
		dst, x, t := k.Slice("dst"), k.Slice("x"), k.Scalar("t")
		k.Store(dst, FMA(t, Sub(x, dst), dst))
	})
	Public("Clamp", "brings dst within [lo, hi]. A NaN stays.", func(k *Kernel) {
		dst, lo, hi := k.Slice("dst"), k.Scalar("lo"), k.Scalar("hi")
		k.Store(dst, Clamp(dst, lo, hi))
	})
	Public("Flush", "sets denormal numbers to 0. A decaying average ends up among them,\nand they slow some processors many times over.", func(k *Kernel) {
		dst := k.Slice("dst")
		k.Store(dst, Flush(dst))
	})
	Public("FromBytes", "sets dst = float32(src) / 255.", func(k *Kernel) {
		// With 1/255 in two parts, every byte rounds as the far slower division does.
		const hi = 0x1.010102p-8
		dst, src := k.Slice("dst"), Float(k.Bytes("src"))
		k.Store(dst, FMA(src, Const(hi), Mul(src, Const(1./255-hi))))
	})
}

// unary describes dst = f(x).
func unary(f func(x Value) Value) func(*Kernel) {
	return func(k *Kernel) { k.Store(k.Slice("dst"), f(k.Slice("x"))) }
}

// binary describes dst = f(x, y).
func binary(f func(x, y Value) Value) func(*Kernel) {
	return func(k *Kernel) { k.Store(k.Slice("dst"), f(k.Slice("x"), k.Slice("y"))) }
}

// inPlace describes dst = f(dst, x).
func inPlace(f func(dst, x Value) Value) func(*Kernel) {
	return func(k *Kernel) {
		dst := k.Slice("dst")
		k.Store(dst, f(dst, k.Slice("x")))
	}
}
