package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Internal("SigmoidDraw", "sets chance to its sigmoid, and drawn to 1 with that chance, or else 0. It draws as Dropout does.", func(k *Kernel) {
		chance, drawn, counter, first, second := k.Slice("chance"), k.Slice("drawn"), k.Slice("counter"), k.Scalar("first"), k.Scalar("second")
		p := Sigmoid(chance)
		k.Store(chance, p)
		k.Store(drawn, Select(Less(draw(counter, first, second), p), Const(1), Const(0)))
	})
}
