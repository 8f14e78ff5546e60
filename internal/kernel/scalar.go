package kernel

import "math"

// The portable twins' helpers.

// unknownZero is never set, but the compiler cannot know that.
var unknownZero uint32

// constant hides a float32 from the compiler, which would fold it into FMA32 and round twice.
func constant(bits uint32) float32 { return math.Float32frombits(bits | unknownZero) }

func pick(condition bool, yes, no float32) float32 {
	if condition {
		return yes
	}
	return no
}

// laneSums are the running sums of the elements at each position modulo sumLanes.
type laneSums [sumLanes]float64

// total adds the upper half of the lanes to the lower, until one is left.
func (s *laneSums) total() float64 {
	for n := sumLanes / 2; n > 0; n /= 2 {
		for i := range n {
			s[i] += s[n+i]
		}
	}
	return s[0]
}
