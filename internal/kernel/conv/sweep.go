package conv

import (
	"github.com/lockstep/lockstep/internal/kernel/gemm"
	"github.com/lockstep/lockstep/internal/raw"
	"github.com/lockstep/lockstep/tensor/vec"
)

// placing relates two images through a canvas. Along each axis, pixel i of the source adds its
// filters to the canvas from i*spread on, and pixel j of the result is the canvas at j*step + crop.
// Spread or step is 1.
type placing struct{ kernel, spread, step, crop int }

// sweep makes an output from an input, or an input's gradient from an output's. It either
// gathers what reaches each pixel of the result, or scatters the source's numbers that are not zero.
type sweep struct {
	placing
	src, dst       Image
	padded, canvas Image

	filters []float32 // for each source channel, for each tap, a pixel of the canvas
	start   []float32 // the bias
	finite  bool

	srcLines, paddedLines   gemm.Table
	dstPixels, canvasPixels gemm.Table
	phases                  []phase
	corners                 gemm.Table // where each source pixel begins on the canvas
	channels                gemm.Table // where each source channel begins in filters
	repeated                gemm.Table // 0 for each pixel of the result
}

// phase is the pixels of the result that the same taps reach.
type phase struct {
	canvasPixels, paddedPixels gemm.Table
	paddedTaps, filterTaps     gemm.Table
}

// sheets are one thread's images for a sweep. The margins of padded stay zero.
type sheets struct{ padded, canvas []float32 }

func newSweep(src, dst Image, p placing) *sweep {
	s := &sweep{placing: p, src: src, dst: dst}
	margin := (p.kernel-1)/p.spread - p.crop/p.spread
	paddedSide := func(from, to int) int { return margin + max(from, ((to-1)*p.step+p.crop)/p.spread+1) }
	s.padded = Image{src.Channels, paddedSide(src.Height, dst.Height), paddedSide(src.Width, dst.Width)}
	s.srcLines, s.paddedLines = src.grid(0, 0, src.Height, 1, 1), s.padded.grid(margin, margin, src.Height, 1, 1)

	pitch, crop := gemm.Padded(dst.Channels), 0
	s.canvas = Image{pitch, dst.Height, dst.Width}
	if s.canScatter() { // otherwise the canvas holds only the pixels of the result
		side := func(from, to int) int { return max((from-1)*p.spread+p.kernel, p.crop+to) }
		s.canvas, crop = Image{pitch, side(src.Height, dst.Height), side(src.Width, dst.Width)}, p.crop
		s.corners = s.canvas.grid(0, 0, src.Height, src.Width, p.spread)
		s.channels = gemm.Grid(0, gemm.Axis{Count: src.Channels, Step: p.kernel * p.kernel * pitch})
		s.repeated = dst.grid(0, 0, dst.Height, dst.Width, 0)
	}
	s.dstPixels, s.canvasPixels = dst.grid(0, 0, dst.Height, dst.Width, 1), s.canvas.grid(crop, crop, dst.Height, dst.Width, 1)
	s.filters, s.start = raw.Make[float32](src.Channels*p.kernel*p.kernel*pitch), raw.Make[float32](pitch)
	for y := range min(p.spread, dst.Height) {
		for x := range min(p.spread, dst.Width) {
			s.addPhase(y, x, margin, crop)
		}
	}
	return s
}

func (s *sweep) canScatter() bool { return s.step == 1 }

// addPhase adds the phase that begins at a pixel of the result.
func (s *sweep) addPhase(y, x, margin, crop int) {
	// reach returns how many source pixels reach a place along one axis, the first of them, and its tap.
	reach := func(at int) (count, first, tap int) {
		last, lastTap := (at+s.crop)/s.spread, (at+s.crop)%s.spread
		count = ceilDiv(s.kernel-lastTap, s.spread)
		return count, margin + last - (count - 1), lastTap + (count-1)*s.spread
	}
	high, top, tapY := reach(y)
	wide, left, tapX := reach(x)
	if high == 0 || wide == 0 { // a stride longer than the kernel passes over these pixels
		return
	}
	rows, cols := ceilDiv(s.dst.Height-y, s.spread), ceilDiv(s.dst.Width-x, s.spread)
	p := phase{
		canvasPixels: s.canvas.grid(y+crop, x+crop, rows, cols, s.spread),
		paddedPixels: s.padded.grid(top, left, rows, cols, s.step),
	}
	filter := Image{s.canvas.Channels, s.kernel, s.kernel}
	for from := 0; from < s.src.Channels; from += gemm.SpanDepth {
		depth := min(gemm.SpanDepth, s.src.Channels-from)
		p.paddedTaps = p.paddedTaps.And(from,
			gemm.Axis{Count: high, Step: s.padded.at(1, 0)}, gemm.Axis{Count: wide, Step: s.padded.at(0, 1)}, gemm.Axis{Count: depth, Step: 1})
		p.filterTaps = p.filterTaps.And(from*filter.Len()+filter.at(tapY, tapX),
			gemm.Axis{Count: high, Step: -filter.at(s.spread, 0)}, gemm.Axis{Count: wide, Step: -filter.at(0, s.spread)}, gemm.Axis{Count: depth, Step: filter.Len()})
	}
	s.phases = append(s.phases, p)
}

// load takes the filters from weights, in which source channels, taps and the result's channels lie at steps from first.
func (s *sweep) load(weights, bias []float32, first, srcStep, tapStep, dstStep int) {
	const band = 8 // few enough of the result's channels that their weights stay in cache, however they collide
	for from := 0; from < s.dst.Channels; from += band {
		to, count := from, min(band, s.dst.Channels-from)
		for channel := range s.src.Channels {
			for tap := range s.kernel * s.kernel {
				pixel, at := s.filters[to:][:count], first+channel*srcStep+tap*tapStep+from*dstStep
				for i := range pixel {
					pixel[i] = weights[at+i*dstStep]
				}
				to += s.canvas.Channels
			}
		}
	}
	s.finite = vec.AllFinite(weights)
	clear(s.start)
	vec.Add(s.start[:len(bias)], bias) // which leaves no -0
}

func (s *sweep) run(x *gemm.Indexer, own *sheets, dst, src []float32) {
	canvas := once(&own.canvas, s.canvas.Len())
	// Most sources are not worth packing even if they were all zeros.
	if s.finite && s.canScatter() && s.worthScattering(x, 0) &&
		s.worthScattering(x, x.Pack(gemm.RowMajor(src, s.src.Pixels(), s.src.Channels))) {
		s.scatter(x, canvas)
	} else {
		s.gather(x, canvas, s.pad(x, own, src))
	}
	x.Copy(gemm.Rows{Data: dst, At: s.dstPixels}, gemm.Rows{Data: canvas, At: s.canvasPixels}, s.dst.Channels)
}

func (s *sweep) worthScattering(x *gemm.Indexer, density float64) bool {
	return x.SparseCost(s.src.Channels, s.kernel*s.canvas.Channels, density) < float64(s.kernel)*x.DenseCost(s.dst.Channels)
}

func (s *sweep) pad(x *gemm.Indexer, own *sheets, src []float32) []float32 {
	padded := once(&own.padded, s.padded.Len())
	x.Copy(gemm.Rows{Data: padded, At: s.paddedLines}, gemm.Rows{Data: src, At: s.srcLines}, s.src.at(1, 0))
	return padded
}

func (s *sweep) gather(x *gemm.Indexer, canvas, padded []float32) {
	for i := range s.phases {
		p := &s.phases[i]
		x.Mul(gemm.Rows{Data: canvas, At: p.canvasPixels}, gemm.Rows{Data: padded, At: p.paddedPixels}, p.paddedTaps,
			gemm.Rows{Data: s.filters, At: p.filterTaps}, s.dst.Channels, s.start)
	}
}

// scatter adds the packed source to the canvas, one line of the filters at a time.
// The last line comes first, as it reaches a pixel from the highest line of the source.
func (s *sweep) scatter(x *gemm.Indexer, canvas []float32) {
	x.Copy(gemm.Rows{Data: canvas, At: s.canvasPixels}, gemm.Rows{Data: s.start, At: s.repeated}, s.canvas.Channels)
	line := s.kernel * s.canvas.Channels
	for span := range ceilDiv(s.src.Channels, gemm.SpanDepth) {
		for tap := s.kernel - 1; tap >= 0; tap-- {
			// These are the source's lines that this line of the filters does not carry outside the result.
			from, to := max(0, ceilDiv(s.crop-tap, s.spread)), min(s.src.Height, ceilDiv(s.crop+s.dst.Height-tap, s.spread))
			if from < to {
				corners := s.corners.Slice(from*s.src.Width, to*s.src.Width)
				x.AddSparse(gemm.Rows{Data: canvas[s.canvas.at(tap, 0):], At: corners}, from*s.src.Width, span,
					gemm.Rows{Data: s.filters[tap*line:], At: s.channels}, line)
			}
		}
	}
}
