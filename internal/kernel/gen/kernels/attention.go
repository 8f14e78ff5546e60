package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Internal("RowDot", "sets total to each row's sum of x*y.", func(k *Kernel) {
		total, x, y := k.PerRow("total"), k.Slice("x"), k.Slice("y")
		k.Rows("width")
		k.StoreRow(total, Sum(Mul(x, y)))
	})
	Internal("AttentionGrad", "turns scores into probabilities, and grad from their gradient into that of the scores.\nMean is each row's mean of grad, weighted by the probabilities.", func(k *Kernel) {
		scores, grad, logSumExp, mean := k.Slice("scores"), k.Slice("grad"), k.PerRow("logSumExp"), k.PerRow("mean")
		k.Rows("width")
		p := ExpOfNegative(Min(Const(0), Sub(scores, logSumExp)))
		k.Store(scores, p)
		k.Store(grad, Flush(Mul(p, Sub(grad, mean))))
	})
}
