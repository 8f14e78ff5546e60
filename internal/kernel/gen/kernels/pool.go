package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Internal("Challenge", "sets best = x and winner = tap where x > best, or x is NaN.", func(k *Kernel) {
		best, winner, x, tap := k.Slice("best"), k.Slice("winner"), k.Slice("x"), k.Scalar("tap")
		choose := func(challenger, holder Value) Value {
			return Select(Equal(x, x), Select(Less(best, x), challenger, holder), challenger)
		}
		k.Store(best, choose(x, best))
		k.Store(winner, choose(tap, winner))
	})
	Internal("Award", "sets dst to grad where winner == tap, and to 0 elsewhere.", func(k *Kernel) {
		dst, winner, grad, tap := k.Slice("dst"), k.Slice("winner"), k.Slice("grad"), k.Scalar("tap")
		k.Store(dst, Select(Equal(winner, tap), grad, Const(0)))
	})
}
