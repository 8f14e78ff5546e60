package kernel

import "fmt"

// Assembly checks no bounds, so these run first. A failure is a bug in the
// caller, and panics as an index out of range would.

func checkLength(kernel, param string, got, want int) {
	if got != want {
		panic(lengthError{kernel, param, got, want})
	}
}

// lengthError is formatted late, which keeps checkLength small enough to inline.
type lengthError struct {
	kernel, param string
	got, want     int
}

func (e lengthError) Error() string {
	return fmt.Sprintf("%s: %s has %d elements, but the other arguments need it to have %d", e.kernel, e.param, e.got, e.want)
}

func checkWidth(kernel string, length, width int) {
	if width < 1 || length%width != 0 {
		panic(fmt.Errorf("%s: %d elements do not make whole rows of %d", kernel, length, width))
	}
}
