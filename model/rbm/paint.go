package rbm

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/tensor/random"
)

const (
	gridSide    = 10 // tiles along each side of the filters' grid, and of the samples'
	paintRounds = 1000
	leastTile   = 48 // pixels along a tile's longer side; smaller images are enlarged
	tileGap     = 2
	// maxPainted bounds the visible units, so that the picture stays within some hundred megabytes.
	maxPainted = 1 << 18
)

// Paint implements model.Painter: the first hidden units' filters on the left, and samples on the right.
func (m *machine) Paint(weights []float32, seed uint64) (image.Image, error) {
	if m.visible > maxPainted {
		return nil, fmt.Errorf("the model has %d inputs, and a picture takes at most %d: read the tensor `weight` from its file instead", m.visible, maxPainted)
	}
	p, sheet := m.split(weights), newSheet(m.env.Schema.Shape, m.visible)
	for unit := range min(m.Hidden, gridSide*gridSide) {
		filter := row(p.weight, unit)
		reach := max(slices.Max(filter), -slices.Min(filter), math.SmallestNonzeroFloat32)
		sheet.tile(unit%gridSide, unit/gridSide, filter, -reach, reach)
	}
	samples := m.dream(p, gridSide*gridSide, seed)
	for i := range samples.Rows {
		sheet.tile(gridSide+1+i%gridSide, i/gridSide, row(samples, i), 0, 1)
	}
	return sheet.NRGBA, nil
}

// dream runs chains from coin flips for the hidden units, and returns their visible units' last chances.
func (m *machine) dream(p parameters, count int, seed uint64) gemm.Matrix {
	s := newSampler(m.env.Threads)
	for i := range count {
		s.streams = append(s.streams, random.New(seed, "dream", uint64(i)))
	}
	zeros := func(cols int) gemm.Matrix { return gemm.RowMajor(make([]float32, count*cols), count, cols) }
	s.parameters, s.hidden, s.visible = p, units{zeros(m.Hidden), zeros(m.Hidden)}, units{zeros(m.visible), zeros(m.visible)}
	s.draw(s.hidden)
	for range paintRounds {
		s.down()
		s.up(s.hidden.chance, s.visible.drawn)
	}
	return s.visible.chance
}

// sheet is a picture of two grids of tiles, with an empty column between them.
type sheet struct {
	*image.NRGBA
	height, width int // of a row of data, as an image
	plane         int // from one color's values to the next's; 0 for gray
	zoom          int
}

// newSheet shows rows as the images that they are, and any others wrapped into a square.
func newSheet(shape []int, values int) sheet {
	var s sheet
	s.width = int(math.Ceil(math.Sqrt(float64(values))))
	if len(shape) > 1 {
		s.width = shape[len(shape)-1]
	}
	if len(shape) == 3 && shape[0] == 3 {
		values /= 3
		s.plane = values
	}
	s.height = (values + s.width - 1) / s.width
	s.zoom = 1 + (leastTile-1)/max(s.height, s.width)
	s.NRGBA = image.NewNRGBA(image.Rectangle{Max: s.corner(2*gridSide+1, gridSide)})
	for i := range s.Pix {
		s.Pix[i] = math.MaxUint8
	}
	return s
}

func (s sheet) corner(across, down int) image.Point {
	return image.Pt(tileGap+across*(s.width*s.zoom+tileGap), tileGap+down*(s.height*s.zoom+tileGap))
}

// tile draws a row of data, with black for the value dark and white for light.
func (s sheet) tile(across, down int, values []float32, dark, light float32) {
	level := func(i int) uint8 { return uint8(float32((values[i]-dark)/(light-dark)*math.MaxUint8) + 0.5) }
	corner := s.corner(across, down)
	for y := range s.height * s.zoom {
		for x := range s.width * s.zoom {
			if i := y/s.zoom*s.width + x/s.zoom; i < len(values) {
				s.SetNRGBA(corner.X+x, corner.Y+y, color.NRGBA{R: level(i), G: level(i + s.plane), B: level(i + 2*s.plane), A: math.MaxUint8})
			}
		}
	}
}
