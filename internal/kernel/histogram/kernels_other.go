//go:build !amd64

package histogram

func scanFast(*Best, []int64, *[Lanes]int64, *Rule) bool          { return false }
func subtractFast(_, _, _ []int64) bool                           { return false }
func addFast(*[Cells]int64, []uint16, []uint8, []int64, int) bool { return false }

func partitionFast(_, _ []uint16, _ []uint8, _ *[Bins]uint8) (int, bool) { return 0, false }
