package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Internal("SigmoidDraw", "sets chance to its sigmoid, and turns drawn from a number uniform in [1, 2) into 1 with that chance, or else 0.", func(k *Kernel) {
		chance, drawn := k.Slice("chance"), k.Slice("drawn")
		p := Sigmoid(chance)
		k.Store(chance, p)
		k.Store(drawn, Select(Less(Sub(drawn, Const(1)), p), Const(1), Const(0)))
	})
}
