package vec

import (
	"fmt"

	"github.com/lockstep/lockstep/internal/kernel"
)

// Softmax passes over a group of rows four times, so a group should stay in the first-level cache.
const (
	groupRows     = 64
	groupElements = 1024
)

// Softmax sets each row of dst to the softmax of that row of x. Unless
// logSumExp is nil, it receives log(sum(e**x)) for each row.
//
// A probability below about 1e-38 becomes 0. A row that holds NaN or +Inf, or
// nothing but -Inf, becomes all NaN.
func Softmax(dst, x []float32, width int, logSumExp []float32) {
	if width < 1 || len(x)%width != 0 || len(dst) != len(x) || logSumExp != nil && len(logSumExp) != len(x)/width {
		panic(fmt.Errorf("Softmax: for rows of %d, the lengths of dst (%d), x (%d) and logSumExp (%d) do not fit together",
			width, len(dst), len(x), len(logSumExp)))
	}
	var tops, totals [groupRows]float32
	var scratch [groupElements]float32
	rows, group := len(x)/width, min(groupRows, max(1, groupElements/width))
	for row := 0; row < rows; row += group {
		n := min(group, rows-row)
		in, out := x[row*width:][:n*width], dst[row*width:][:n*width]
		top, total := tops[:n], totals[:n]
		// In place, a row's loads would wait for the masked store that ends the row before.
		powers := out
		if n > 1 {
			powers = scratch[:len(out)]
		}
		kernel.RowMax(top, in, width)
		kernel.RowExp(powers, total, in, top, width)
		kernel.SoftmaxTotals(top, total)
		kernel.RowScale(out, powers, total, width)
		if logSumExp != nil {
			copy(logSumExp[row:], top)
		}
	}
}
