package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

// A row is normalized as (x - mean) * scale, where scale = 1 / sqrt(variance + eps).
func init() {
	Internal("RowSum", "sets total to the sum of each row of x.", func(k *Kernel) {
		total, x := k.PerRow("total"), k.Slice("x")
		k.Rows("width")
		k.StoreRow(total, Sum(x))
	})
	Internal("RowSpread", "sets total to each row's sum of (x - mean)**2.", func(k *Kernel) {
		total, x, mean := k.PerRow("total"), k.Slice("x"), k.PerRow("mean")
		k.Rows("width")
		centered := Sub(x, mean)
		k.StoreRow(total, SumProducts(centered, centered))
	})
	Internal("InverseRoot", "sets dst = 1 / sqrt(a*x + eps).", func(k *Kernel) {
		dst, x, a, eps := k.Slice("dst"), k.Slice("x"), k.Scalar("a"), k.Scalar("eps")
		k.Store(dst, Div(Const(1), Sqrt(FMA(a, x, eps))))
	})
	Internal("AddRows", "adds the rows of x to total, one after another.", func(k *Kernel) {
		total, x := k.PerColumn("total"), k.Slice("x")
		k.Rows("width")
		k.AddToColumn(total, x)
	})

	Internal("LayerNorm", "sets dst to normalized x, times weight, plus bias.", func(k *Kernel) {
		dst, normal := k.Slice("dst"), normalizedRow(k)
		k.Store(dst, FMA(normal, k.PerColumn("weight"), k.PerColumn("bias")))
		k.Rows("width")
	})
	Internal("LayerNormSums", "sets each row's level to its sum of grad*weight, and its tilt to that of grad*weight times normalized x.", func(k *Kernel) {
		level, tilt, grad, normal := k.PerRow("level"), k.PerRow("tilt"), k.Slice("grad"), normalizedRow(k)
		weighted := Mul(grad, k.PerColumn("weight"))
		k.Rows("width")
		k.StoreRow(level, Sum(weighted))
		k.StoreRow(tilt, Sum(Mul(weighted, normal)))
	})
	Internal("LayerNormGrad", "sets dst to the gradient of x. Level and tilt are LayerNormSums's, over -width.", func(k *Kernel) {
		dst, grad, x, mean, scale := k.Slice("dst"), k.Slice("grad"), k.Slice("x"), k.PerRow("mean"), k.PerRow("scale")
		weight, level, tilt := k.PerColumn("weight"), k.PerRow("level"), k.PerRow("tilt")
		k.Rows("width")
		k.Store(dst, Mul(scale, FMA(Mul(Sub(x, mean), scale), tilt, FMA(grad, weight, level))))
	})
	Internal("LayerNormLearn", "adds each row's terms to the gradients of the weight and the bias.", func(k *Kernel) {
		weightGrad, biasGrad, grad, normal := k.PerColumn("weightGrad"), k.PerColumn("biasGrad"), k.Slice("grad"), normalizedRow(k)
		k.Rows("width")
		k.AddToColumn(weightGrad, Mul(grad, normal))
		k.AddToColumn(biasGrad, grad)
	})
}

// normalizedRow declares x, mean and scale.
func normalizedRow(k *Kernel) Value {
	return Mul(Sub(k.Slice("x"), k.PerRow("mean")), k.PerRow("scale"))
}
