package kernels

import (
	"fmt"

	. "github.com/lockstep/lockstep/internal/kernel/gen/vector"
)

func init() {
	for terms := 2; terms <= 5; terms++ {
		doc := fmt.Sprintf("sets dst to the sum of %d terms, added from left to right.", terms)
		Internal(fmt.Sprint("Fold", terms), doc, func(k *Kernel) {
			dst, sum := k.Slice("dst"), k.Slice("x0")
			for i := 1; i < terms; i++ {
				sum = Add(sum, k.Slice(fmt.Sprint("x", i)))
			}
			k.Store(dst, sum)
		})
	}
}
