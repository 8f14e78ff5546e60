package kernels

import . "github.com/lockstep/lockstep/internal/kernel/gen/vector"

func init() {
	Internal("Dropout", "sets dst to x times 0 where a draw from [0, 1) is below rate, and times scale elsewhere.\nThe draw is a hash of the bits of the column's counter and of the row's two keys.", func(k *Kernel) {
		dst, x, counter, first, second := k.Slice("dst"), k.Slice("x"), k.PerColumn("counter"), k.PerRow("first"), k.PerRow("second")
		rate, scale := k.Scalar("rate"), k.Scalar("scale")
		k.Rows("width")
		k.Store(dst, Mul(x, Select(Less(draw(counter, first, second), rate), Const(0), scale)))
	})
}

// draw is uniform in [0, 1): a hash of the bits of a counter and two keys.
func draw(counter, first, second Value) Value {
	const fraction = 1<<23 - 1
	hash := mix(Xor(mix(Xor(Bits(counter), Bits(first))), Bits(second)))
	return Mul(Float(And(hash, ConstInt(fraction))), Const(0x1p-23))
}

// mix is the last step of Appleby's MurmurHash3, in which every bit of x reaches every bit of the result.
func mix(x Int) Int {
	fold := func(x Int, by uint32) Int { return Xor(x, And(ShiftRight(x, by), ConstInt(1<<(32-by)-1))) }
	x = MulInt(fold(x, 16), ConstInt(0x85ebca6b-1<<32))
	x = MulInt(fold(x, 13), ConstInt(0xc2b2ae35-1<<32))
	return fold(x, 16)
}
