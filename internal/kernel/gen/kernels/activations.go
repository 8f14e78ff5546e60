package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Public("Exp", "sets dst = e**x, within 2 ulp.", unary(Exp))
	Public("Log", "sets dst to the natural logarithm of x, within 2 ulp.", unary(Log))

	Public("ReLU", "sets dst to 0 where x < 0, and to x elsewhere.", unary(func(x Value) Value {
		return Max(Const(0), x)
	}))
	Public("ReLUGrad", "sets dst to 0 where ReLU's output y <= 0, and to grad elsewhere.", backward(func(grad, y Value) Value {
		return Select(LessEqual(y, Const(0)), Const(0), grad)
	}))

	Public("Tanh", "sets dst to the hyperbolic tangent of x, within 3 ulp.", unary(Tanh))
	Public("TanhGrad", "sets dst = grad * (1 - y*y), for Tanh's output y.", backward(func(grad, y Value) Value {
		return Mul(grad, FMA(Neg(y), y, Const(1)))
	}))

	Public("Sigmoid", "sets dst = 1 / (1 + e**-x), within 3 ulp, and to 0 where x < -87.", unary(Sigmoid))
	Public("SigmoidGrad", "sets dst = grad * y * (1-y), for Sigmoid's output y.", backward(func(grad, y Value) Value {
		return Flush(Mul(grad, Mul(y, Sub(Const(1), y))))
	}))
}

// backward describes an activation's gradient from that of its output y.
func backward(f func(grad, y Value) Value) func(*Kernel) {
	return func(k *Kernel) { k.Store(k.Slice("dst"), f(k.Slice("grad"), k.Slice("y"))) }
}
