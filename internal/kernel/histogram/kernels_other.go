//go:build !amd64

package histogram

func scanSIMD(*Best, []int64, *[Lanes]int64, *Rule) bool { return false }
func subtractSIMD(_, _, _ []int64) bool                  { return false }
