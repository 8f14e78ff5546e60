package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

// These normalize an image whose rows are pixels and whose columns are channels.
func init() {
	Internal("ChannelSpread", "adds each row's (x - mean)**2 to total.", func(k *Kernel) {
		total, centered := k.PerColumn("total"), centeredColumn(k)
		k.Rows("width")
		k.AddToColumn(total, Mul(centered, centered))
	})
	Internal("ChannelNorm", "sets dst = (x - mean)*gain + bias.", func(k *Kernel) {
		k.Store(k.Slice("dst"), FMA(centeredColumn(k), k.PerColumn("gain"), k.PerColumn("bias")))
		k.Rows("width")
	})
	Internal("ChannelSums", "adds each row's grad to level, and its grad * (x - mean) to tilt.", func(k *Kernel) {
		level, tilt, grad, centered := k.PerColumn("level"), k.PerColumn("tilt"), k.Slice("grad"), centeredColumn(k)
		k.Rows("width")
		k.AddToColumn(level, grad)
		k.AddToColumn(tilt, Mul(grad, centered))
	})
	Internal("ChannelNormGrad", "sets grad = grad*gain + (x - mean)*tilt + level.", func(k *Kernel) {
		grad, centered, gain, tilt, level := k.Slice("grad"), centeredColumn(k), k.PerColumn("gain"), k.PerColumn("tilt"), k.PerColumn("level")
		k.Rows("width")
		k.Store(grad, FMA(grad, gain, FMA(centered, tilt, level)))
	})
	Internal("FillRows", "sets each row of dst to x.", func(k *Kernel) {
		k.Store(k.Slice("dst"), k.PerColumn("x"))
		k.Rows("width")
	})
	Internal("FillColumns", "sets each column of dst to x.", func(k *Kernel) {
		k.Store(k.Slice("dst"), k.PerRow("x"))
		k.Rows("width")
	})
}

// centeredColumn declares x and mean.
func centeredColumn(k *Kernel) Value { return Sub(k.Slice("x"), k.PerColumn("mean")) }
