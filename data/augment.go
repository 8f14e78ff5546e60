package data

import (
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/tensor/random"
)

// Augment is how training images are varied from step to step.
type Augment struct {
	Flip bool `json:"flip" help:"mirror half of the images left to right"`
	Crop int  `json:"crop" range:"[0,4096]" help:"pad each side with so many pixels of zeros, and crop at random to the first size"`
}

func (a *Augment) check(shape []int) error {
	switch {
	case len(shape) != 3:
		return fmt.Errorf("needs images, but the rows have the shape %v: remove the key or, for a table of pixels, give `shape` beside `table`", shape)
	case a.Crop < 0 || a.Crop >= min(shape[1], shape[2]):
		return fmt.Errorf("a crop of %d could leave nothing of an image of %d by %d: `crop` is the padding, such as %d, and not the size",
			a.Crop, shape[1], shape[2], max(1, min(shape[1], shape[2])/8))
	}
	return nil
}

func (a *Augment) apply(image []float32, shape []int, seed uint64, step int64, row int) {
	height, width := shape[1], shape[2]
	draws := random.New(seed, "augment", uint64(step), uint64(row))
	if a.Flip && draws.Uint64(0)&1 == 1 {
		for line := range slices.Chunk(image, width) {
			slices.Reverse(line)
		}
	}
	offset := func(i uint64) int { return int(draws.Uint64(i)%uint64(2*a.Crop+1)) - a.Crop }
	if down := offset(1); down != 0 {
		for plane := range slices.Chunk(image, height*width) {
			shift(plane, down*width)
		}
	}
	if right := offset(2); right != 0 {
		for line := range slices.Chunk(image, width) {
			shift(line, right)
		}
	}
}

// shift moves values towards their end, or for a negative distance their start, and fills in zeros.
func shift(values []float32, distance int) {
	if distance > 0 {
		copy(values[distance:], values)
		clear(values[:distance])
	} else {
		clear(values[copy(values, values[-distance:]):])
	}
}
