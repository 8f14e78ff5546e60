package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

// Softmax is four passes, each over many rows. No row waits on another, so the
// processor overlaps narrow rows, and the logarithms fill whole vectors.
func init() {
	Internal("RowMax", "sets top to the largest number in each row of x.", func(k *Kernel) {
		top, x := k.PerRow("top"), k.Slice("x")
		k.Rows("width")
		k.StoreRow(top, Largest(x))
	})
	Internal("RowExp", "sets dst = e**(x - top), and total to each row's sum of that.", func(k *Kernel) {
		dst, total, x, top := k.Slice("dst"), k.PerRow("total"), k.Slice("x"), k.PerRow("top")
		k.Rows("width")
		e := ExpOfNegative(Sub(x, top))
		k.Store(dst, e)
		k.StoreRow(total, Sum(e))
	})
	Internal("SoftmaxTotals", "sets top += log(total), and then total = 1/total.", func(k *Kernel) {
		top, total := k.Slice("top"), k.Slice("total")
		k.Store(top, Add(top, Log(total)))
		k.Store(total, Div(Const(1), total))
	})
	Internal("RowScale", "sets each row of dst to that of x times its scale, and flushes denormal results to 0.", func(k *Kernel) {
		dst, x, scale := k.Slice("dst"), k.Slice("x"), k.PerRow("scale")
		k.Rows("width")
		k.Store(dst, Flush(Mul(x, scale)))
	})
}
